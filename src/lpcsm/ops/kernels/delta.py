"""The delta rule's recurrence. Columns of `S` never meet, so a program takes a few of them."""

import triton
import triton.language as tl
from torch import Tensor

COLUMNS = 16  # The least that `tl.dot` takes.
MAX_TILE = 64  # Of `gram`, which `tl.dot` holds in shared memory: a large head's would not fit.


@triton.jit
def _recur(
    grams: tl.tensor, crosses: tl.tensor, decays: tl.tensor, states: tl.tensor,
    chunks: int, size: int, TILE: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """`states` holds the starting matrix, and after it room for that of each chunk."""
    row = tl.program_id(0).to(tl.int64)
    down, across = tl.arange(0, TILE)[:, None], tl.arange(0, TILE)[None, :]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    decay = tl.load(decays + row)
    for chunk in range(chunks):
        at = (row * chunks + chunk) * size * size
        before = states + at + row * size * size
        for top in range(0, size, TILE):
            i = top + down
            strip, inside = i * size + column, (i < size) & (column < size)
            total = tl.load(before + strip, inside, 0.0) + tl.load(
                crosses + at + strip, inside, 0.0
            )
            for left in range(0, size, TILE):
                j, k = left + across, left + down
                gram = tl.load(grams + at + i * size + j, (i < size) & (j < size), 0.0)
                state = tl.load(before + k * size + column, (k < size) & (column < size), 0.0)
                # TF32 would round `gram` as bfloat16 does, only less.
                total -= tl.dot(gram, state, input_precision="ieee")
            tl.store(before + size * size + strip, decay * total, inside)
        tl.debug_barrier()  # Other threads of this program read these rows next.


def delta_recurrence(gram: Tensor, cross: Tensor, decay: Tensor, start: Tensor) -> Tensor:
    rows, chunks, size, _ = cross.shape
    states = cross.new_empty(rows, 1 + chunks, size, size)
    states[:, 0] = start
    tile = min(MAX_TILE, max(COLUMNS, triton.next_power_of_2(size)))
    # One stage, since a load that was issued early would read a state before it is written.
    _recur[rows, triton.cdiv(size, COLUMNS)](
        gram, cross, decay, states, chunks, size, tile, COLUMNS, num_stages=1
    )
    return states[:, 1:]
