"""The fast memory's recurrence, as a parallel scan."""

from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import with_kernel
from lpcsm.ops.padding import delay, pad_tokens
from lpcsm.ops.precision import widen

SPAN = 16  # Steps taken one after another at each level of the scan.


def gated_scan(gate: Tensor, value: Tensor, start: Tensor) -> Tensor:
    """`f_t = d_t f_{t-1} + (1 - d_t) tanh(value_t)` with `d = sigmoid(gate)`, from `f_0 = start`.

    `gate`, `value` and the result are [batch, length, width]; `start` is [batch, width].
    """
    # The same as tanh, which takes a CPU several times as long.
    bounded = 2 * (2 * widen(value)).sigmoid() - 1
    return _GatedAverage.apply(widen(gate), bounded, start)


def linear_scan(decay: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """`linear_recurrence`, with its gradient."""
    return _Linear.apply(decay, update, start)


@with_kernel(lambda decay, update, start: update.new_empty(update.shape))
def linear_recurrence(decay: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """`f_t = decay_t f_{t-1} + update_t`, for all spans at once, from the state before each."""
    batch, length, width = update.shape
    if length > SPAN:
        spare = -length % SPAN
        decay, update = (pad_tokens(x, 0, spare).reshape(-1, SPAN, width) for x in (decay, update))
        # A whole span acts like one step, whose decay and update these are.
        kept, added = decay[:, 0].clone(), update[:, 0].clone()
        for decay_t, update_t in zip(decay.unbind(1)[1:], update.unbind(1)[1:], strict=True):
            kept *= decay_t
            torch.addcmul(update_t, decay_t, added, out=added)
        ends = linear_recurrence(kept.view(batch, -1, width), added.view(batch, -1, width), start)
        start = torch.cat([start[:, None], ends[:, :-1]], 1).view(-1, width)
    states = update.new_empty(update.shape)
    steps = zip(decay.unbind(1), update.unbind(1), states.unbind(1), strict=True)
    for decay_t, update_t, state_t in steps:
        start = torch.addcmul(update_t, decay_t, start, out=state_t)
    return states.view(batch, -1, width)[:, :length]


class _GatedAverage(torch.autograd.Function):
    """Its gradient needs no states but those that it returned."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, value: Tensor, start: Tensor) -> Tensor:
        decay = gate.sigmoid()
        states = linear_recurrence(decay, torch.addcmul(value, decay, value, value=-1), start)
        ctx.save_for_backward(gate, value, states)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gate, value, states = ctx.saved_tensors
        decay = gate.sigmoid()
        total = _sum_backwards(decay, d_states)
        d_value = torch.addcmul(total, decay, total, value=-1)
        return d_value * (states - value), d_value, total[:, 0] * decay[:, 0]


def _sum_backwards(decay: Tensor, d_states: Tensor) -> Tensor:
    """`g_t = d_states_t + decay_{t+1} g_{t+1}`."""
    # Rolled, the first decay comes round to meet the zero state after the last token.
    zero = torch.zeros_like(d_states[:, 0])
    return linear_scan(decay.roll(-1, 1).flip(1), d_states.flip(1), zero).flip(1)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, decay: Tensor, update: Tensor, start: Tensor) -> Tensor:
        states = linear_recurrence(decay, update, start)
        ctx.save_for_backward(decay, states, start)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        decay, states, start = ctx.saved_tensors
        total = _sum_backwards(decay, d_states)
        return total * delay(states, start[:, None])[0], total, total[:, 0] * decay[:, 0]
