"""The ONT recurrence: a program holds one row's whole state, and walks its chunks."""

import triton
import triton.language as tl
from torch import Tensor

from lpcsm.ops import ont
from lpcsm.ops.dispatch import empty_like

EMPTY = tl.constexpr(ont.EMPTY)


@triton.jit
def _candidate(summary: tl.tensor, state: tl.tensor, alpha: float) -> tuple:
    energy = tl.maximum(tl.sum(state * state), EMPTY)
    overlap = tl.sum(summary * state) / energy
    amplified = summary + alpha * (summary - overlap * state)
    return 2 * tl.sigmoid(2 * amplified) - 1, overlap, energy  # tanh


@triton.jit
def _forward(
    summaries: tl.tensor, keeps: tl.tensor, start: tl.tensor, states: tl.tensor,
    alpha: float, chunks: int, width: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, channel = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = channel < width
    state = tl.load(start + row * width + channel, inside, 0.0)
    for chunk in range(chunks):
        at = (row * chunks + chunk) * width + channel
        keep = tl.load(keeps + at, inside, 1.0)
        candidate, _, _ = _candidate(tl.load(summaries + at, inside, 0.0), state, alpha)
        state = keep * state + (1 - keep) * candidate
        tl.store(states + at, state, inside)


@triton.jit
def _backward(
    summaries: tl.tensor, keeps: tl.tensor, befores: tl.tensor, d_states: tl.tensor,
    d_summaries: tl.tensor, d_keeps: tl.tensor, d_start: tl.tensor,
    alpha: float, chunks: int, width: int, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, channel = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = channel < width
    d_state = tl.zeros([BLOCK], tl.float32)
    for done in range(chunks):
        at = (row * chunks + chunks - 1 - done) * width + channel
        summary, state = tl.load(summaries + at, inside, 0.0), tl.load(befores + at, inside, 0.0)
        keep = tl.load(keeps + at, inside, 1.0)
        candidate, overlap, energy = _candidate(summary, state, alpha)
        d_state += tl.load(d_states + at, inside, 0.0)
        d_amplified = d_state * (1 - keep) * (1 - candidate * candidate)
        d_dot = -alpha * tl.sum(d_amplified * state) / energy
        tl.store(d_summaries + at, (1 + alpha) * d_amplified + d_dot * state, inside)
        tl.store(d_keeps + at, d_state * (state - candidate), inside)
        through_dots = summary - tl.where(energy > EMPTY, 2 * overlap, 0.0) * state
        d_state = keep * d_state - alpha * overlap * d_amplified + d_dot * through_dots
    tl.store(d_start + row * width + channel, d_state, inside)


def ont_forward(summaries: Tensor, keeps: Tensor, start: Tensor, alpha: float) -> Tensor:
    batch, chunks, width = summaries.shape
    states, block = summaries.new_empty(summaries.shape), triton.next_power_of_2(width)
    _forward[(batch,)](summaries, keeps, start, states, alpha, chunks, width, block)
    return states


def ont_backward(
    summaries: Tensor, keeps: Tensor, befores: Tensor, d_states: Tensor, alpha: float
) -> tuple[Tensor, ...]:
    batch, chunks, width = summaries.shape
    results, block = empty_like(summaries, keeps, befores[:, 0]), triton.next_power_of_2(width)
    _backward[(batch,)](summaries, keeps, befores, d_states, *results, alpha, chunks, width, block)
    return results
