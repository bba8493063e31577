"""The LPC-SM block. With every optional part switched off, it is a Transformer's."""

import torch
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.model.attention import Attention
from lpcsm.model.control import SparseControl
from lpcsm.model.correction import Correction
from lpcsm.model.feed_forward import FeedForward
from lpcsm.model.memory import Memory
from lpcsm.model.mhc import Router
from lpcsm.model.parts import Signals, matrix
from lpcsm.model.state import BlockState, Place
from lpcsm.ops.mixing import mix_streams
from lpcsm.ops.norm import rms_norm


class Block(nn.Module):
    def __init__(self, config: ModelConfig, index: int) -> None:
        super().__init__()
        has_memory = config.fast_memory or config.slow_memory != "none"
        context_width = config.width * (1 + has_memory)
        self.router = Router(config) if config.mhc else None
        self.attention = Attention(config)
        self.memory = Memory(config) if has_memory else None
        self.correction = Correction(config, context_width) if config.predictive_coding else None
        self.control = SparseControl(config, index) if config.has_controller else None
        fused_width = context_width + config.width * config.predictive_coding
        self.fuse = matrix(fused_width, config.width, zero=True)
        self.feed_forward = FeedForward(config)

    def forward(
        self, x: Tensor, state: BlockState, place: Place
    ) -> tuple[Tensor, BlockState, Signals]:
        """`x` is [batch, length, width], or [batch, length, streams, width] with mHC."""
        if self.router is None:
            update, state, signals = self.update(x, state, place)
            return x + update, state, signals
        merged, mixing, post = self.router(x)
        update, state, signals = self.update(merged, state, place)
        return mix_streams(x, mixing, post, update), state, signals

    def update(
        self, x: Tensor, state: BlockState, place: Place
    ) -> tuple[Tensor, BlockState, Signals]:
        """What the block adds to the residual, [batch, length, width]."""
        h = rms_norm(x)
        carried: BlockState = {}
        signals: Signals = {}

        context, carried["attention"] = self.attention(h, state.get("attention"), place)
        if self.memory is not None:
            read, memories, signals = self.memory(h, state, place)
            carried |= memories
            context = torch.cat([context, read], -1)

        if self.correction is not None:
            correction, signals["mismatch"], carried["correction"] = self.correction(
                h, context, state.get("correction")
            )
            if self.control is not None:
                correction, sparsity = self.control(correction, signals["mismatch"])
                signals |= sparsity
            context = torch.cat([context, correction], -1)

        fused = self.fuse(context)
        return fused + self.feed_forward(x + fused), carried, signals
