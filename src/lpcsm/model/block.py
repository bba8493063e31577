"""The LPC-SM block. With every optional part switched off, it is a Transformer's."""

import torch
from torch import Tensor, nn

from lpcsm.config.model import NONE, ModelConfig
from lpcsm.model.control import SparseControl
from lpcsm.model.correction import Correction
from lpcsm.model.feed_forward import FeedForward
from lpcsm.model.memory import Memory
from lpcsm.model.mhc import Router
from lpcsm.model.mixers.base import Mixer, Part, build
from lpcsm.model.parts import Signals, matrix, matrix_flops
from lpcsm.model.state import BlockState, Place
from lpcsm.ops.mixing import mix_streams
from lpcsm.ops.norm import rms_norm


class Block(nn.Module):
    def __init__(self, config: ModelConfig, index: int) -> None:
        super().__init__()
        mixer, slow_memory = config.mixer_at(index), config.memory_at(index)
        has_memory = config.fast_memory or slow_memory.name != NONE
        self.router = Router(config) if config.mhc else None
        # Checkpoints have attention's weights under its own name.
        self.mixer_key = "attention" if mixer.name == "attention" else "other_mixer"
        self.add_module(self.mixer_key, build(Mixer, mixer, config))
        self.memory = Memory(config, slow_memory) if has_memory else None
        context_width = self.mixer.width + config.width * has_memory
        self.correction = Correction(config, context_width) if config.predictive_coding else None
        self.control = SparseControl(config, index) if config.has_controller else None
        fused_width = context_width + config.width * config.predictive_coding
        self.fuse = matrix(fused_width, config.width, zero=True)
        self.feed_forward = FeedForward(config)

    @property
    def mixer(self) -> Mixer:
        return getattr(self, self.mixer_key)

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

        context, carried["mixer"] = self.mixer(h, state.get("mixer"), place)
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

    def flops(self, length: int) -> float:
        """Of a token's matrix products. Work on masked scores is not counted."""
        parts = [module for module in self.modules() if isinstance(module, Part)]
        total = matrix_flops(self) + sum(part.flops(length) - matrix_flops(part) for part in parts)
        if self.correction is not None:
            total += (self.correction.refinements - 1) * matrix_flops(self.correction.refine)
        if self.router is not None:  # Its own weights, and a little more to mix the streams.
            total += 2 * self.router.weight.numel() * (1 + 1 / self.router.sizes[0])
        return total
