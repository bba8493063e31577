"""The delta rule on a key-value matrix, one gradient step a chunk."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import with_kernel
from lpcsm.ops.precision import widen


def delta_rule(
    key: Tensor, value: Tensor, strength: Tensor, decay: Tensor, start: Tensor
) -> Tensor:
    """The matrix `S` after each chunk's step on half of `sum_t strength_t |S^T k_t - v_t|^2`.

    `key` and `value` are [rows, chunks, tokens, size] and `strength` [rows, chunks, tokens, 1];
    `decay` is [rows], `start` [rows, size, size] and the result [rows, chunks, size, size].
    """
    weighted = (strength * key).mT
    cross = widen(weighted @ value)
    # In bfloat16, `gram` could have an eigenvalue below zero, along which `S` grows without end.
    with torch.autocast(key.device.type, enabled=False):
        gram = weighted @ key
        # A step of at most 1 / |gram| never overshoots.
        step = gram.square().sum((-2, -1), keepdim=True).clamp_min(1).rsqrt()
        return matrix_recurrence(step * gram, step * cross, decay, start)


def matrix_recurrence(gram: Tensor, cross: Tensor, decay: Tensor, start: Tensor) -> Tensor:
    """`delta_recurrence`, with its gradient."""
    with torch.autocast(gram.device.type, enabled=False):
        return _Recurrence.apply(gram, cross, decay, start)


@with_kernel(lambda gram, cross, *_: cross.new_empty(cross.shape))
def delta_recurrence(gram: Tensor, cross: Tensor, decay: Tensor, start: Tensor) -> Tensor:
    """`S_k = decay (S_{k-1} + cross_k - gram_k S_{k-1})`."""
    states = [start]
    for gram_k, cross_k in zip(gram.unbind(1), cross.unbind(1), strict=True):
        stepped = torch.baddbmm(states[-1] + cross_k, gram_k, states[-1], alpha=-1)
        states.append(decay[:, None, None] * stepped)
    return torch.stack(states[1:], 1)


class _Recurrence(torch.autograd.Function):
    """The gradient of a linear recurrence is the same recurrence, run backwards."""

    @staticmethod
    def forward(ctx: Any, gram: Tensor, cross: Tensor, decay: Tensor, start: Tensor) -> Tensor:
        states = delta_recurrence(gram, cross, decay, start)
        ctx.save_for_backward(gram, decay, start, states)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        gram, decay, start, states = ctx.saved_tensors
        next_gram = gram.roll(-1, 1).mT
        d_cross = delta_recurrence(
            next_gram.flip(1), d_states.flip(1), decay, torch.zeros_like(start)
        ).flip(1)
        previous = torch.cat([start[:, None], states[:, :-1]], 1)
        d_decay = (d_cross * states).sum((1, 2, 3)) / decay.square()
        d_start = d_cross[:, 0] - gram[:, 0].mT @ d_cross[:, 0]
        return -d_cross @ previous.mT, d_cross, d_decay, d_start
