"""The linear recurrence: a program scans a few channels, a tile of time after another."""

import triton
import triton.language as tl
from torch import Tensor

TILE, CHANNELS = 128, 16


@triton.jit
def _compose(
    decay_1: tl.tensor, update_1: tl.tensor, decay_2: tl.tensor, update_2: tl.tensor
) -> tuple:
    return decay_1 * decay_2, update_1 * decay_2 + update_2


@triton.jit
def _scan(
    decays: tl.tensor, updates: tl.tensor, start: tl.tensor, states: tl.tensor,
    length: int, width: int, TILE: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    step = tl.arange(0, TILE)[:, None]
    state = tl.load(start + row * width + channel, channel < width, 0.0)
    for first in range(0, length, TILE):
        at = (row * length + first + step) * width + channel
        inside = (first + step < length) & (channel < width)
        decay, update = tl.load(decays + at, inside, 1.0), tl.load(updates + at, inside, 0.0)
        kept, added = tl.associative_scan((decay, update), 0, _compose)
        tile = kept * state + added
        tl.store(states + at, tile, inside)
        state = tl.sum(tl.where(step == TILE - 1, tile, 0.0), 0)[None, :]


def linear_recurrence(decay: Tensor, update: Tensor, start: Tensor) -> Tensor:
    batch, length, width = update.shape
    states = update.new_empty(update.shape)
    grid = (batch, triton.cdiv(width, CHANNELS))
    _scan[grid](decay, update, start, states, length, width, TILE, CHANNELS)
    return states
