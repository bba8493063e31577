"""Stream mixing: a program for each token reads its streams once and writes them once."""

import triton
import triton.language as tl
from torch import Tensor

from lpcsm.ops.dispatch import empty_like


@triton.jit
def _places(n: tl.constexpr, width: int, N: tl.constexpr, BLOCK: tl.constexpr) -> tuple:
    """This program's token, then offsets and masks of its streams, [N, 1], and channels."""
    token = tl.program_id(0).to(tl.int64)
    stream, channel = tl.arange(0, N)[:, None], tl.arange(0, BLOCK)[None, :]
    return token, token * n + stream, stream < n, channel, channel < width


@triton.jit
def _forward(
    streams: tl.tensor, mixing: tl.tensor, post: tl.tensor, update: tl.tensor, mixed: tl.tensor,
    n: tl.constexpr, width: int, N: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    token, row, in_rows, channel, in_width = _places(n, width, N, BLOCK)
    added = tl.load(update + token * width + channel, in_width, 0.0).to(tl.float32)
    total = tl.load(post + row, in_rows, 0.0) * added
    for j in tl.static_range(n):
        source = tl.load(streams + (token * n + j) * width + channel, in_width, 0.0)
        total += tl.load(mixing + row * n + j, in_rows, 0.0) * source.to(tl.float32)
    tl.store(mixed + row * width + channel, total, in_rows & in_width)


@triton.jit
def _backward(
    streams: tl.tensor, mixing: tl.tensor, post: tl.tensor, update: tl.tensor, d_mixed: tl.tensor,
    d_streams: tl.tensor, d_mixing: tl.tensor, d_post: tl.tensor, d_update: tl.tensor,
    n: tl.constexpr, width: int, N: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    token, row, in_rows, channel, in_width = _places(n, width, N, BLOCK)
    d_total = tl.load(d_mixed + row * width + channel, in_rows & in_width, 0.0).to(tl.float32)
    at = token * width + channel
    added = tl.load(update + at, in_width, 0.0).to(tl.float32)
    tl.store(d_post + row, tl.sum(d_total * added, 1)[:, None], in_rows)
    shares = tl.load(post + row, in_rows, 0.0)
    tl.store(d_update + at, tl.sum(d_total * shares, 0)[None, :], in_width)
    for j in tl.static_range(n):
        at = (token * n + j) * width + channel
        source = tl.load(streams + at, in_width, 0.0).to(tl.float32)
        tl.store(d_mixing + row * n + j, tl.sum(d_total * source, 1)[:, None], in_rows)
        shares = tl.load(mixing + row * n + j, in_rows, 0.0)
        tl.store(d_streams + at, tl.sum(d_total * shares, 0)[None, :], in_width)


def _launch(kernel: triton.JITFunction, streams: Tensor, *rest: Tensor) -> None:
    n, width = streams.shape[-2:]
    sizes = (n, width, triton.next_power_of_2(n), triton.next_power_of_2(width))
    kernel[(streams.shape[:-2].numel(),)](streams, *rest, *sizes)


def mix_forward(streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor) -> Tensor:
    mixed = streams.new_empty(streams.shape)
    _launch(_forward, streams, mixing, post, update, mixed)
    return mixed


def mix_backward(
    streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor, d_mixed: Tensor
) -> tuple[Tensor, ...]:
    results = empty_like(streams, mixing, post, update)
    _launch(_backward, streams, mixing, post, update, d_mixed, *results)
    return results
