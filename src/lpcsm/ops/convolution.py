"""A short convolution over tokens, channel by channel."""

from typing import Any

import torch
from torch import Tensor


def convolve(x: Tensor, taps: Tensor) -> Tensor:
    """`y_t = sum_k taps_k x_{t+k}`. `x` is [batch, length + count - 1, channels], and `taps`
    [count, channels]. With one tap, it is a gain for each channel."""
    return _Convolution.apply(x, taps.to(x.dtype))


def _windows(x: Tensor, count: int) -> list[Tensor]:
    return [x[:, k : k + x.shape[1] - count + 1] for k in range(count)]


def _apply_taps(x: Tensor, taps: Tensor) -> Tensor:
    first, *rest = _windows(x, len(taps))
    total = first * taps[0]
    for window, tap in zip(rest, taps[1:], strict=True):
        total = torch.addcmul(total, window, tap)
    return total


class _Convolution(torch.autograd.Function):
    """Autograd would pad a gradient for each tap, and sum over tokens with a long stride."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor) -> Tensor:
        ctx.save_for_backward(x, taps)
        return _apply_taps(x, taps)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, Tensor]:
        x, taps = ctx.saved_tensors
        zeros = d_y.new_zeros(len(d_y), len(taps) - 1, d_y.shape[2])
        ones = d_y.new_ones(1, d_y.shape[0] * d_y.shape[1])
        d_taps = [ones @ (d_y * window).flatten(0, 1) for window in _windows(x, len(taps))]
        return _apply_taps(torch.cat([zeros, d_y, zeros], 1), taps.flip(0)), torch.cat(d_taps)
