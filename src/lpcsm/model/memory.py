"""Both memories, and the gated read that fuses them."""

import torch
from torch import Tensor, nn

from lpcsm.config.model import NONE, Choice, ModelConfig
from lpcsm.model.fast_memory import FastMemory
from lpcsm.model.mixers.base import SlowMemory, build
from lpcsm.model.parts import Signals, matrix
from lpcsm.model.state import BlockState, Place


class Memory(nn.Module):
    def __init__(self, config: ModelConfig, slow: Choice) -> None:
        super().__init__()
        self.fast = FastMemory(config) if config.fast_memory else None
        self.slow = None if slow.name == NONE else build(SlowMemory, slow, config)
        contents = config.width * (config.fast_memory + (self.slow is not None))
        self.query = matrix(config.width, contents)
        self.fuse = matrix(contents, config.width)

    def forward(
        self, h: Tensor, state: BlockState, place: Place
    ) -> tuple[Tensor, BlockState, Signals]:
        """`r = W_r [sigmoid(W_f h) * fast ; sigmoid(W_s h) * slow]`."""
        contents, carried, signals = [], {}, {}
        fast = h  # Without a fast memory, the slow one summarises the input itself.
        if self.fast is not None:
            fast, carried["fast"] = self.fast(h, state.get("fast"))
            contents.append(fast)
        if self.slow is not None:
            slow, carried["slow"], signals = self.slow(h, fast, state.get("slow"), place)
            contents.append(slow)
        gates = self.query(h).sigmoid()
        read = gates * torch.cat([content.to(gates.dtype) for content in contents], -1)
        return self.fuse(read), carried, signals
