"""Mamba-2 (Dao and Gu, arXiv 2405.21060), a linear-time baseline.

For each head, `S_t = a_t S_{t-1} + dt_t B_t x_t^T`, read as `S_t^T C_t + D x_t`.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from lpcsm.config.base import Count, Section
from lpcsm.config.model import ModelConfig
from lpcsm.model.linear_attention import (
    Decay,
    ShortConvolution,
    decays_within_chunks,
    from_chunks,
    in_chunks,
)
from lpcsm.model.mixers.base import Mixer
from lpcsm.model.parts import Carried, matrix
from lpcsm.model.state import Place
from lpcsm.ops.convolution import convolve
from lpcsm.ops.norm import rms_norm
from lpcsm.ops.precision import widen
from lpcsm.ops.scan import linear_scan


class Mamba2(Mixer):
    class Settings(Section):
        expand: Count = 2
        state: Count | None = None  # By default, twice the size of an attention head.
        taps: Annotated[Count, Field(ge=2, le=64)] = 4
        chunk: Count = 64  # Tokens computed at once. It changes only the speed.

    reads_tokens = False

    def __init__(self, config: ModelConfig, settings: Settings) -> None:
        super().__init__(config, settings)
        self.width, self.heads = settings.expand * config.width, config.heads
        self.state = settings.state or 2 * config.width // config.heads
        self.reach, self.chunk = settings.taps, settings.chunk
        self.project = matrix(config.width, 2 * self.width + 2 * self.state)
        self.project_steps = matrix(config.width, self.heads)
        self.convolution = ShortConvolution(self.width + 2 * self.state, settings.taps, bias=True)
        self.decay = Decay(self.heads)
        self.skip = nn.Parameter(torch.ones(self.heads, 1))
        self.gain = nn.Parameter(torch.ones(self.width))

    def forward(self, h: Tensor, carried: Carried | None, place: Place) -> tuple[Tensor, Carried]:
        batch, length, _ = h.shape
        shape = (batch, self.heads, self.state, self.width // self.heads)
        start = carried[0] if carried else widen(h.new_zeros(shape))
        gate, inputs = self.project(h).split([self.width, self.width + 2 * self.state], -1)
        inputs, recent = self.convolution(inputs, carried[1:] if carried else None)
        x, *shared = inputs.split([self.width, self.state, self.state], -1)

        chunk = min(self.chunk, length)
        key, query = (in_chunks(each, 1, chunk) for each in shared)  # B and C, for all heads.
        by_head = (x, *self.decay(self.project_steps(h)))
        value, step, log_decay = (in_chunks(each, self.heads, chunk) for each in by_head)
        read, state = _state_space(query, key, (step * value).to(x.dtype), log_decay, start)

        skipped = convolve(x, self.skip.expand(-1, shape[-1]).reshape(1, -1))
        gated = (from_chunks(read, length).flatten(2) + skipped) * F.silu(gate)
        return convolve(rms_norm(gated), self.gain[None]), (state, *recent)

    def flops(self, length: int) -> float:
        products = self.chunk * (self.state + self.width) + 2 * self.state * self.width
        return super().flops(length) + 2 * products


def _state_space(
    query: Tensor, key: Tensor, value: Tensor, log_decay: Tensor, start: Tensor
) -> tuple[Tensor, Tensor]:
    """The reads, and the last state. Inputs are [batch, heads or 1, chunks, tokens, ...]."""
    from_start, to_end, between = decays_within_chunks(log_decay)
    added = widen(key.mT @ (to_end * value).to(value.dtype))
    kept = from_start[..., -1:, :].expand_as(added)
    rows = start.flatten(2).flatten(0, 1)
    after = linear_scan(kept.flatten(3).flatten(0, 1), added.flatten(3).flatten(0, 1), rows)
    before = torch.cat([rows[:, None], after[:, :-1]], 1).view(added.shape).to(value.dtype)

    within = (between * (query @ key.mT)).to(value.dtype) @ value
    read = within + from_start.to(value.dtype) * (query @ before)
    return read, after[:, -1].reshape(start.shape).clone()
