"""Sinkhorn's projection onto doubly stochastic matrices, and the stream mixing that uses it."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.precision import widen

ITERATIONS = 20
LOGIT_LIMIT = 20.0  # Keeps every sum and quotient far inside float32's range.


def sinkhorn(logits: Tensor) -> Tensor:
    """Scale the columns and rows of `exp(logits)`, [..., n, n], in turn to sum to 1.

    Rows come last, so they sum to 1 exactly and the columns nearly.
    """
    # With the tokens last, each step works on long runs of memory instead of runs of n.
    matrix = widen(logits).movedim((-2, -1), (0, 1)).contiguous()
    return _Sinkhorn.apply(matrix.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)).movedim((0, 1), (-2, -1))


class _Sinkhorn(torch.autograd.Function):
    """In logarithms each scaling is a log-softmax, whose gradient costs a third of a quotient's."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        steps = [logits.exp()]
        for axis in (0, 1) * ITERATIONS:
            steps.append(steps[-1] / steps[-1].sum(axis, keepdim=True))
        ctx.save_for_backward(*steps[1:])
        return steps[-1]

    @staticmethod
    def backward(ctx: Any, d_matrix: Tensor) -> Tensor:
        steps = ctx.saved_tensors
        d_log = steps[-1] * d_matrix
        for axis, matrix in zip((1, 0) * ITERATIONS, reversed(steps), strict=True):
            d_log.addcmul_(matrix, d_log.sum(axis, keepdim=True), value=-1)
        return d_log


def transport(streams: Tensor, logits: Tensor, post: Tensor, update: Tensor) -> Tensor:
    """`X' = Sinkhorn(logits) X + post^T update`.

    `streams` is [..., n, width], `logits` [..., n, n], `post` [..., n] and `update` [..., width].
    """
    with torch.autocast(streams.device.type, enabled=False):
        weights = torch.cat([sinkhorn(logits), widen(post)[..., None]], -1)
        return (weights @ widen(torch.cat([streams, update[..., None, :]], -2))).to(streams.dtype)
