"""Orthogonal Novelty Transport, and the slow memory's recurrence through it."""

import torch
from torch import Tensor

EMPTY = 1e-12  # A state whose squared length is below this holds no direction to protect.


def novelty(summary: Tensor, state: Tensor) -> Tensor:
    """The part of `summary` orthogonal to `state`; all of it where the state is zero."""
    overlap = (summary * state).sum(-1, keepdim=True)
    energy = (state * state).sum(-1, keepdim=True).clamp_min(EMPTY)
    return torch.addcmul(summary, overlap / energy, state, value=-1)


def ont(summary: Tensor, state: Tensor, alpha: float) -> Tensor:
    """Keep what `state` already points at, and amplify the rest by `1 + alpha`."""
    return summary.add(novelty(summary, state), alpha=alpha)


def ont_recurrence(summaries: Tensor, gates: Tensor, start: Tensor, alpha: float) -> Tensor:
    """`s_k = g_k s_{k-1} + (1 - g_k) tanh(ONT(c_k, s_{k-1}))` with `g = sigmoid(gates)`.

    `summaries`, `gates` and the result are [batch, chunks, width]; `start` is [batch, width].
    """
    states = [start]
    for summary, keep in zip(summaries.unbind(1), gates.sigmoid().unbind(1), strict=True):
        states.append(torch.lerp(ont(summary, states[-1], alpha).tanh(), states[-1], keep))
    return torch.stack(states[1:], 1)
