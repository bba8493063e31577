"""Mix the residual streams, and add a block's update to them."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import empty_like, with_kernel


def mix_streams(streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor) -> Tensor:
    """`X' = mixing X + post^T update`, computed in the type of `mixing` and stored in that of `X`.

    `streams` is [batch, length, n, width], `mixing` [..., n, n], `post` [..., n] and `update`
    [..., width].
    """
    return _Mix.apply(streams, mixing.contiguous(), post, update)


@with_kernel(lambda streams, *_: streams.new_empty(streams.shape))
def mix_forward(streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor) -> Tensor:
    mixed = mixing @ streams.to(mixing.dtype)
    return mixed.addcmul_(post[..., None], update[..., None, :]).to(streams.dtype)


@with_kernel(lambda *inputs: empty_like(*inputs[:4]))
def mix_backward(
    streams: Tensor, mixing: Tensor, post: Tensor, update: Tensor, d_mixed: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    d_mixed = d_mixed.to(mixing.dtype)
    return (
        (mixing.mT @ d_mixed).to(streams.dtype),
        d_mixed @ streams.to(mixing.dtype).mT,
        (d_mixed * update[..., None, :]).sum(-1),
        (d_mixed * post[..., None]).sum(-2).to(update.dtype),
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
