"""Mix the residual streams, and add a block's update to them."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import empty_like, with_kernel
from lpcsm.ops.precision import widen


def mix_streams(streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor) -> Tensor:
    """`X' = mixing X + post^T update`, in the type of `X`.

    `streams` is [batch, length, n, width], `mixing` [..., n, n], `post` [..., n] and `update`
    [..., width].
    """
    return _Mix.apply(streams, mixing.contiguous(), post, update)


def small_matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` in the type of `b`, for a few rows a token. The compiler fuses a sum of products."""
    if torch.compiler.is_compiling():
        return (widen(a)[..., None] * b[..., None, :, :]).sum(-2).to(b.dtype)
    return a.to(b.dtype) @ b


@with_kernel(lambda streams, *_: streams.new_empty(streams.shape), fusible=True)
def mix_forward(streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor) -> Tensor:
    post, update = post.to(streams.dtype), update.to(streams.dtype)
    return small_matmul(mixing, streams).addcmul_(post[..., None], update[..., None, :])


@with_kernel(lambda *inputs: empty_like(*inputs[:4]), fusible=True)
def mix_backward(
    streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor, d_mixed: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return (
        small_matmul(mixing.mT, d_mixed),
        small_matmul(d_mixed, streams.mT).to(mixing.dtype),
        small_matmul(d_mixed, update[..., None])[..., 0].to(post.dtype),
        small_matmul(post[..., None, :], d_mixed)[..., 0, :].to(update.dtype),
    )


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor) -> Tensor:
        ctx.save_for_backward(streams, mixing, post, update)
        return mix_forward(streams, mixing, post, update)

    @staticmethod
    def backward(ctx: Any, d_mixed: Tensor) -> tuple[Tensor, ...]:
        streams, mixing, post, update = ctx.saved_tensors
        return mix_backward(streams, mixing, post, update, d_mixed)
