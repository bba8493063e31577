"""Sinkhorn's projection onto doubly stochastic matrices."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import empty_like, with_kernel
from lpcsm.ops.precision import widen

ITERATIONS = 20
LOGIT_LIMIT = 20.0  # Keeps every sum and quotient far inside float32's range.


def sinkhorn(logits: Tensor) -> Tensor:
    """Scale the columns and rows of `exp(logits)`, [..., n, n], in turn to sum to 1.

    Rows come last, so they sum to 1 exactly and the columns nearly.
    """
    # With the tokens last, each step works on long runs of memory instead of runs of n.
    by_entry = widen(logits).reshape(-1, *logits.shape[-2:]).permute(1, 2, 0).contiguous()
    matrix = _Sinkhorn.apply(by_entry.clamp(-LOGIT_LIMIT, LOGIT_LIMIT))
    return matrix.permute(2, 0, 1).reshape(logits.shape)


@with_kernel(
    lambda logits, steps: (*empty_like(logits), logits.new_empty(steps, *logits.shape[1:]))
)
def sinkhorn_forward(logits: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The matrices, [n, n, tokens], and the sums that each step divided by, [steps, n, tokens]."""
    matrix, sums = logits.exp(), logits.new_empty(steps, *logits.shape[1:])
    for step, total in enumerate(sums):
        matrix /= torch.sum(matrix, step % 2, out=total).unsqueeze(step % 2)
    return matrix, sums


@with_kernel(lambda matrix, *_: matrix.new_empty(matrix.shape))
def sinkhorn_backward(matrix: Tensor, sums: Tensor, d_matrix: Tensor) -> Tensor:
    """In logarithms each step is a log-softmax. Undoing the steps saves keeping their results."""
    d_log, matrix = matrix * d_matrix, matrix.clone()
    for step, total in reversed(list(enumerate(sums))):
        d_log.addcmul_(matrix, d_log.sum(step % 2, keepdim=True), value=-1)
        matrix *= total.unsqueeze(step % 2)
    return d_log


class _Sinkhorn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        matrix, sums = sinkhorn_forward(logits, 2 * ITERATIONS)
        ctx.save_for_backward(matrix, sums)
        return matrix

    @staticmethod
    def backward(ctx: Any, d_matrix: Tensor) -> Tensor:
        matrix, sums = ctx.saved_tensors
        return sinkhorn_backward(matrix, sums, d_matrix)
