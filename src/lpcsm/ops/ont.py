"""Orthogonal Novelty Transport, and the slow memory's recurrence through it."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import empty_like, with_kernel

EMPTY = 1e-12  # A state whose squared norm is below this holds no direction to protect.


def novelty(summary: Tensor, state: Tensor) -> Tensor:
    """The part of `summary` orthogonal to `state`; all of it where the state is zero."""
    overlap = _dot(summary, state) / _dot(state, state).clamp_min(EMPTY)
    return torch.addcmul(summary, overlap, state, value=-1)


def ont(summary: Tensor, state: Tensor, alpha: float) -> Tensor:
    """Keep what `state` already points at, and amplify the rest by `1 + alpha`."""
    return summary.add(novelty(summary, state), alpha=alpha)


def ont_recurrence(summaries: Tensor, gates: Tensor, start: Tensor, alpha: float) -> Tensor:
    """`s_k = g_k s_{k-1} + (1 - g_k) tanh(ONT(c_k, s_{k-1}))` with `g = sigmoid(gates)`.

    `summaries`, `gates` and the result are [batch, chunks, width]; `start` is [batch, width].
    """
    return _Recurrence.apply(summaries, gates.sigmoid(), start, alpha)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


@with_kernel(lambda summaries, *_: summaries.new_empty(summaries.shape))
def ont_forward(summaries: Tensor, keeps: Tensor, start: Tensor, alpha: float) -> Tensor:
    states = [start]
    for summary, keep in zip(summaries.unbind(1), keeps.unbind(1), strict=True):
        states.append(torch.lerp(ont(summary, states[-1], alpha).tanh(), states[-1], keep))
    return torch.stack(states[1:], 1)


@with_kernel(lambda summaries, keeps, befores, *_: empty_like(summaries, keeps, befores[:, 0]))
def ont_backward(
    summaries: Tensor, keeps: Tensor, befores: Tensor, d_states: Tensor, alpha: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Given the state before each chunk, only the gradient of the state needs a loop."""
    energy = _dot(befores, befores).clamp_min(EMPTY)
    overlap = _dot(summaries, befores) / energy
    candidates = ont(summaries, befores, alpha).tanh()
    slope = (1 - keeps) * (1 - candidates.square())  # The new state's derivative by ONT's result.
    to_dot = -alpha * slope * befores / energy
    # The old state acts on the new one channel by channel, and through ONT's two dot products.
    direct = keeps - alpha * overlap * slope
    through_dots = summaries - 2 * overlap * (energy > EMPTY) * befores

    d_state, totals = torch.zeros_like(befores[:, 0]), []
    for chunk in reversed(range(befores.shape[1])):
        totals.append(total := d_state + d_states[:, chunk])
        d_dot = _dot(total, to_dot[:, chunk])
        d_state = torch.addcmul(total * direct[:, chunk], d_dot, through_dots[:, chunk])
    total = torch.stack(totals[::-1], 1)
    d_summaries = (1 + alpha) * slope * total + _dot(total, to_dot) * befores
    return d_summaries, total * (befores - candidates), d_state


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, summaries: Tensor, keeps: Tensor, start: Tensor, alpha: float) -> Tensor:
        states = ont_forward(summaries, keeps, start, alpha)
        ctx.save_for_backward(summaries, keeps, start, states)
        ctx.alpha = alpha
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        summaries, keeps, start, states = ctx.saved_tensors
        befores = torch.cat([start[:, None], states[:, :-1]], 1)
        return *ont_backward(summaries, keeps, befores, d_states, ctx.alpha), None
