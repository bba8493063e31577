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
    matrix, sums = logits.exp(), []
    for step in range(steps):
        sums.append(matrix.sum(step % 2))
        matrix = matrix / sums[-1].unsqueeze(step % 2)
    return matrix, torch.stack(sums)


@with_kernel(lambda matrix, *_: matrix.new_empty(matrix.shape))
def sinkhorn_backward(matrix: Tensor, sums: Tensor, d_matrix: Tensor) -> Tensor:
    """In logarithms each step is a log-softmax. Undoing the steps saves keeping their results."""
    d_log = matrix * d_matrix
    for step, total in reversed(list(enumerate(sums))):
        d_log = d_log.addcmul(matrix, d_log.sum(step % 2, keepdim=True), value=-1)
        matrix = matrix * total.unsqueeze(step % 2)
    return d_log


class _Sinkhorn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor) -> Tensor:
        matrix, sums = sinkhorn_forward(logits, 2 * ITERATIONS)
        ctx.save_for_backward(logits, matrix, sums)
        return matrix

    @staticmethod
    def backward(ctx: Any, d_matrix: Tensor) -> Tensor:
        logits, matrix, sums = ctx.saved_tensors
        if torch.is_grad_enabled():  # A second derivative needs the sums' own gradient.
            matrix, sums = sinkhorn_forward(logits, 2 * ITERATIONS)
        return sinkhorn_backward(matrix, sums, d_matrix)
