"""Replay a step as one CUDA graph, in place of thousands of launches from Python."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_STEPS = 3  # Real steps, in which code is compiled and memory is laid out.

Run = Callable[..., dict[str, Tensor]]


class Replayed:
    def __init__(self, run: Run) -> None:
        self.run, self.calls = run, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        self.calls += 1
        if self.calls <= EAGER_STEPS:  # On the stream of the capture, as it requires.
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                outputs = self.run(*inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return outputs
        if self.calls == EAGER_STEPS + 1:
            self.inputs = [x.clone() for x in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.outputs = self.run(*self.inputs)
        for captured, new in zip(self.inputs, inputs, strict=True):
            captured.copy_(new)
        self.graph.replay()
        return {name: value.clone() for name, value in self.outputs.items()}
