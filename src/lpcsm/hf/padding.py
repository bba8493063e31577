"""Read a padded batch so that every row gets what it would get alone.

A memory cannot skip a token, and a chunk ends at the same place in all rows of a call. So padding
is taken out, and rows whose state must be kept are read together only if they are equally long.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from lpcsm.model.state import State

Read = Callable[[Tensor, Tensor, State | None], tuple[list[Tensor], State]]
"""Reads the tokens at `[rows, columns]` after a state; its results are [rows, columns, ...]."""


@dataclass
class LpcsmCache:
    """The states of a batch. Like other caches of `transformers`, a call updates it in place."""

    groups: list[tuple[list[int], State]] = field(default_factory=list)
    columns: int = 0  # Read so far, padding included.
    is_compileable = False

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.columns

    def reorder_cache(self, beam_idx: Tensor) -> None:
        reordered, wanted = [], beam_idx.tolist()
        for rows, state in self.groups:
            if now := [row for row, old in enumerate(wanted) if old in rows]:
                reordered.append((now, _select(state, [rows.index(wanted[row]) for row in now])))
        self.groups = reordered

    batch_select_indices = reorder_cache


def read_without_padding(read: Read, real: Tensor, cache: LpcsmCache | None) -> list[Tensor]:
    """`real`, [batch, length], marks the tokens that are not padding.

    A position of padding gets the results of the last real token before it, so the last position
    continues a row that is padded on the right too.
    """
    batch, length = real.shape
    counts, everyone = real.sum(1).tolist(), list(range(batch))
    if not any(counts):
        raise ValueError("attention_mask leaves no token to read")
    real_first = real.byte().sort(dim=1, descending=True, stable=True).indices
    latest_real = (real.cumsum(1) - 1).clamp_min(0)
    groups: list[tuple[list[int], int, State | None]]
    if cache is None:  # No state is kept, so the padding does no harm after the real tokens.
        groups = [(everyone, max(counts), None)]
    elif cache.groups and sum(len(rows) for rows, _ in cache.groups) != batch:
        raise ValueError(f"the cache is of another batch than these {batch} rows")
    else:
        groups = _by_length(cache.groups or [(everyone, State())], counts)

    kept, results = [], list[Tensor]()
    for rows, count, state in groups:
        if count:
            index = torch.tensor(rows, device=real.device)[:, None]
            found, state = read(index, real_first[rows, :count], state)
            results = results or [x.new_zeros(batch, length, *x.shape[2:]) for x in found]
            for whole, part in zip(results, found, strict=True):
                whole[rows] = part[torch.arange(len(rows))[:, None], latest_real[rows]]
        kept.append((rows, state or State()))
    if cache is not None:
        cache.groups, cache.columns = kept, cache.columns + length
    return results


def _by_length(
    groups: list[tuple[list[int], State]], counts: list[int]
) -> list[tuple[list[int], int, State | None]]:
    parted: list[tuple[list[int], int, State | None]] = []
    for rows, state in groups:
        places = defaultdict(list)
        for place, row in enumerate(rows):
            places[counts[row]].append(place)
        for count, some in places.items():
            own = state if len(some) == len(rows) else _select(state, some)
            parted.append(([rows[place] for place in some], count, own))
    return parted


def _select(state: State, places: list[int]) -> State:
    return state.select(torch.tensor(places))
