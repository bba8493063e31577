"""The fast memory's recurrence, as a parallel scan."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lpcsm.ops.dispatch import with_kernel
from lpcsm.ops.precision import widen

SPAN = 16  # Steps taken one after another at each level of the scan.


def gated_scan(gate: Tensor, value: Tensor, start: Tensor) -> Tensor:
    """`f_t = d_t f_{t-1} + (1 - d_t) tanh(value_t)` with `d = sigmoid(gate)`, from `f_0 = start`.

    `gate`, `value` and the result are [batch, length, width]; `start` is [batch, width].
    """
    decay = widen(gate).sigmoid()
    return _Recurrence.apply(decay, (1 - decay) * widen(value).tanh(), start)


@with_kernel(lambda decay, update, start: update.new_empty(update.shape))
def linear_recurrence(decay: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """`f_t = decay_t f_{t-1} + update_t`: all spans at once from zero, then their ends in turn."""
    batch, length, width = update.shape
    if length <= SPAN:
        states = update.clone()
        for decay_t, state_t in zip(decay.unbind(1), states.unbind(1), strict=True):
            start = state_t.addcmul_(decay_t, start)
        return states
    decay, update = (
        F.pad(x, (0, 0, 0, -length % SPAN)).reshape(-1, SPAN, width) for x in (decay, update)
    )
    states = linear_recurrence(decay, update, start.new_zeros(1, width))
    kept = decay.cumprod(1)
    ends = linear_recurrence(
        kept[:, -1].view(batch, -1, width), states[:, -1].view(batch, -1, width), start
    )
    starts = torch.cat([start[:, None], ends[:, :-1]], 1).view(-1, 1, width)
    return states.addcmul_(kept, starts).view(batch, -1, width)[:, :length]


class _Recurrence(torch.autograd.Function):
    """The gradient of a linear recurrence is the same recurrence, run backwards."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, update: Tensor, start: Tensor) -> Tensor:
        states = linear_recurrence(decay, update, start)
        ctx.save_for_backward(decay, states, start)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        decay, states, start = ctx.saved_tensors
        next_decay = decay.roll(-1, 1)
        d_update = _Recurrence.apply(
            next_decay.flip(1), d_states.flip(1), torch.zeros_like(start)
        ).flip(1)
        previous = torch.cat([start[:, None], states[:, :-1]], 1)
        return d_update * previous, d_update, d_update[:, 0] * decay[:, 0]
