"""What the linear-time baselines share: a short convolution, a decay for each head, and chunks."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.model.parts import Carried
from lpcsm.ops.convolution import convolve
from lpcsm.ops.padding import pad_tokens
from lpcsm.ops.precision import widen


class ShortConvolution(nn.Module):
    """Causal and channel by channel, then SiLU. Its state is the last `taps - 1` inputs."""

    def __init__(self, channels: int, taps: int, bias: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(taps, channels).uniform_(-1, 1) * taps**-0.5)
        self.bias = nn.Parameter(torch.zeros(channels)) if bias else None

    def forward(self, x: Tensor, carried: Carried | None) -> tuple[Tensor, Carried]:
        (past,) = carried or [x.new_zeros(len(x), len(self.weight) - 1, x.shape[2])]
        x = torch.cat([past, x], 1)
        total = convolve(x, self.weight)
        total = total if self.bias is None else total + self.bias.to(x.dtype)
        return F.silu(total), (x[:, -past.shape[1] :].clone(),)


class Decay(nn.Module):
    """Mamba-2's step size `dt` and log decay `-A dt`, initialised as in its paper."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        steps = torch.empty(heads).uniform_(math.log(1e-3), math.log(0.1)).exp()
        self.step_bias = nn.Parameter(steps.expm1().log())  # The inverse of softplus.
        self.log_rate = nn.Parameter(torch.empty(heads).uniform_(1, 16).log())

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """All are [batch, length, heads]."""
        step = F.softplus(widen(x) + self.step_bias)
        return step, -widen(self.log_rate).exp() * step


def in_chunks(x: Tensor, heads: int, chunk: int) -> Tensor:
    """From [batch, length, heads * size] to [batch, heads, chunks, chunk, size], zero-padded."""
    x = pad_tokens(x, 0, -x.shape[1] % chunk)
    return x.unflatten(2, (heads, -1)).transpose(1, 2).unflatten(2, (-1, chunk)).contiguous()


def from_chunks(x: Tensor, length: int) -> Tensor:
    """Back to [batch, length, heads, size]."""
    return x.flatten(2, 3).transpose(1, 2)[:, :length]


def decays_within_chunks(log_decay: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The shares that are kept: from the chunk's start to each token, and from there to its end,
    both [..., chunk, 1]; and between tokens, [..., chunk, chunk], which is lower triangular."""
    total = log_decay.cumsum(-2)
    between = (total - total.mT).clamp_max(0).exp().tril()
    return total.exp(), (total[..., -1:, :] - total).exp(), between
