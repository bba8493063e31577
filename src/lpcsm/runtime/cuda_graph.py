"""Replay a step as one CUDA graph, in place of thousands of launches from Python."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

EAGER_CALLS = 3  # Real calls, in which code is compiled and memory is laid out.

Run = Callable[..., dict[str, Tensor]]


class CudaGraph:
    """Calls `run` a few times, then captures it. Its inputs must keep their shapes.

    Graphs that never run at once can share their memory: make each `beside` the first.
    """

    def __init__(
        self, run: Run, eager_calls: int = EAGER_CALLS, beside: "CudaGraph | None" = None
    ) -> None:
        self.run, self.eager_calls, self.calls = run, eager_calls, 0
        self.graph = torch.cuda.CUDAGraph()
        self.stream: torch.cuda.Stream = beside.stream if beside else torch.cuda.Stream()
        self.pool: Any = beside.pool if beside else torch.cuda.graph_pool_handle()

    def __call__(self, **inputs: Tensor) -> dict[str, Tensor]:
        self.calls += 1
        if self.calls <= self.eager_calls:  # On the stream of the capture, as it requires.
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                outputs = self.run(**inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return outputs
        if self.calls == self.eager_calls + 1:
            self.inputs = {name: x.clone() for name, x in inputs.items()}
            # A capture that fails leaves its stream current; the outer context puts that right.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(self.graph, self.pool, self.stream),
            ):
                self.outputs = self.run(**self.inputs)
        for name, captured in self.inputs.items():
            captured.copy_(inputs[name])
        self.graph.replay()
        return {name: value.clone() for name, value in self.outputs.items()}
