"""The delta rule's recurrence. Columns of `S` never meet, so a program takes a few of them."""

import triton
import triton.language as tl
from torch import Tensor

COLUMNS = 16  # The least that `tl.dot` takes.


@triton.jit
def _recur(
    grams: tl.tensor, crosses: tl.tensor, decays: tl.tensor, start: tl.tensor, states: tl.tensor,
    chunks: int, size: int, SIZE: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    i, j = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    strip, in_strip = i * size + column, (i < size) & (column < size)
    decay = tl.load(decays + row)
    state = tl.load(start + row * size * size + strip, in_strip, 0.0)
    for chunk in range(chunks):
        at = (row * chunks + chunk) * size * size
        gram = tl.load(grams + at + i * size + j, (i < size) & (j < size), 0.0)
        cross = tl.load(crosses + at + strip, in_strip, 0.0)
        # TF32 would round `gram` as bfloat16 does, only less.
        state = decay * (state + cross - tl.dot(gram, state, input_precision="ieee"))
        tl.store(states + at + strip, state, in_strip)


def delta_recurrence(gram: Tensor, cross: Tensor, decay: Tensor, start: Tensor) -> Tensor:
    rows, chunks, size, _ = cross.shape
    states, padded = cross.new_empty(cross.shape), max(COLUMNS, triton.next_power_of_2(size))
    grid = (rows, triton.cdiv(size, COLUMNS))
    _recur[grid](gram, cross, decay, start, states, chunks, size, padded, COLUMNS)
    return states
