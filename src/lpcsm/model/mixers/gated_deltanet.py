"""Gated DeltaNet (Yang, Kautz and Hatamizadeh, arXiv 2412.06464), a linear-time baseline.

For each head, `S_t = a_t S_{t-1} + b_t k_t (v_t - a_t S_{t-1}^T k_t)^T`, read as `S_t^T q_t`.
"""

from typing import Annotated, Any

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
from lpcsm.ops.delta import matrix_recurrence
from lpcsm.ops.norm import rms_norm
from lpcsm.ops.precision import widen

READ_EPSILON = 1e-5  # A smaller one magnifies the rounding error of reads that find nothing.


class GatedDeltaNet(Mixer):
    class Settings(Section):
        taps: Annotated[Count, Field(ge=2, le=64)] = 4
        chunk: Count = 32  # Tokens computed at once. It changes only the speed.

    reads_tokens = False

    def __init__(self, config: ModelConfig, settings: Settings) -> None:
        super().__init__(config, settings)
        self.heads, self.size = config.heads, config.width // config.heads
        self.reach, self.chunk = settings.taps, settings.chunk
        self.project = matrix(config.width, 4 * config.width)
        self.project_gates = matrix(config.width, 2 * self.heads)
        self.convolution = ShortConvolution(3 * config.width, settings.taps, bias=False)
        self.decay = Decay(self.heads)
        self.gain = nn.Parameter(torch.ones(self.size))

    def forward(self, h: Tensor, carried: Carried | None, place: Place) -> tuple[Tensor, Carried]:
        batch, length, width = h.shape
        start = (
            carried[0] if carried else widen(h.new_zeros(batch, self.heads, self.size, self.size))
        )
        qkv, output_gate = self.project(h).split([3 * width, width], -1)
        qkv, recent = self.convolution(qkv, carried[1:] if carried else None)
        strength, step = self.project_gates(h).chunk(2, -1)
        inputs = (*qkv.chunk(3, -1), widen(strength).sigmoid(), self.decay(step)[1])
        query, key, value, strength, log_decay = (
            in_chunks(x, self.heads, min(self.chunk, length)) for x in inputs
        )

        query, key = _unit(query) * self.size**-0.5, _unit(key)
        read, state = _gated_delta_rule(query, key, value, strength, log_decay, start)
        read = rms_norm(from_chunks(read, length), READ_EPSILON) * self.gain.to(read.dtype)
        return read.flatten(2) * F.silu(output_gate), (state, *recent)

    def flops(self, length: int) -> float:
        per_channel = 5 * self.chunk + 4 * self.size + self.size**2 / self.chunk
        return super().flops(length) + 2 * self.width * per_channel


def _unit(x: Tensor) -> Tensor:
    return x * (widen(x * x).sum(-1, keepdim=True) + 1e-6).rsqrt().to(x.dtype)


class _Inverse(torch.autograd.Function):
    """Of the identity plus what is below the diagonal. Its gradient needs no second solve."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
        inverse = torch.linalg.solve_triangular(matrix, identity, upper=False, unitriangular=True)
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, d_inverse: Tensor) -> Tensor:
        (inverse,) = ctx.saved_tensors
        return -(inverse.mT @ d_inverse @ inverse.mT).tril(-1)


def _gated_delta_rule(
    query: Tensor, key: Tensor, value: Tensor, strength: Tensor, log_decay: Tensor, start: Tensor
) -> tuple[Tensor, Tensor]:
    """The reads, and the last state. Inputs are [batch, heads, chunks, tokens, ...]."""
    from_start, to_end, between = decays_within_chunks(log_decay)
    # Each token's write depends on those before it in its chunk, which is a triangular system.
    overlaps = strength * between * (key @ key.mT)
    solved = (_Inverse.apply(overlaps) * strength.mT).to(value.dtype)
    # Given the state `S` before the chunk, its tokens write `written - erased @ S`.
    written, erased = solved @ value, solved @ (from_start * key).to(value.dtype)

    keys_at_end = (to_end * key).to(value.dtype).mT
    forgotten = (1 - from_start[..., -1:, :]) * torch.eye(key.shape[-1], device=key.device)
    gram, cross = forgotten + keys_at_end @ erased, widen(keys_at_end @ written)
    rows = start.flatten(0, 1)
    after = matrix_recurrence(
        gram.flatten(0, 1), cross.flatten(0, 1), rows.new_ones(len(rows)), rows
    )
    before = torch.cat([rows[:, None], after[:, :-1]], 1).view(cross.shape).to(value.dtype)

    within = (between * (query @ key.mT)).to(value.dtype) @ (written - erased @ before)
    read = within + from_start.to(value.dtype) * (query @ before)
    return read, after[:, -1].reshape(start.shape).clone()
