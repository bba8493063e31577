"""Find where the last few tokens of a text occurred before, exactly and in bounded memory.

The index is a log-structured merge tree. Each call adds a sorted run of hashed n-grams, and runs
of like size are merged. No array is ever changed, so a state can be continued in several ways.
It stays on the CPU, where numpy sorts several times as fast as torch.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

NOTHING = -1  # In place of a token: before the text, or not yet read.
MARGIN = 64  # Tokens kept before the oldest n-gram, to compare and to read around it.
MAX_MATCH = 16  # A longer match counts as this long.
OFFSET_BITS = 26  # A key is a hash of 37 bits, and then the n-gram's offset in its run.
MERGE_RATIO = 8  # Each run is over so many times as long as the next.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Ints = NDArray[np.int64]


class Matches(NamedTuple):
    """Each is [rows, positions, orders × depth], by order and then from the latest back."""

    end: Ints  # The index in `text` of an earlier occurrence's last token.
    length: Ints  # How many tokens agree up to there; 0 where there is no occurrence.


class NgramIndex(NamedTuple):
    orders: tuple[int, ...]
    text: NDArray[np.int32]  # [rows, MARGIN + the lengths of the runs]
    runs: tuple[Ints, ...] = ()  # Each [rows, orders, length], oldest first.

    @classmethod
    def empty(cls, orders: tuple[int, ...], rows: int) -> "NgramIndex":
        return cls(orders, np.full((rows, MARGIN), NOTHING, np.int32))

    def extended(self, tokens: Ints) -> "NgramIndex":
        text, count = np.concatenate([self.text, tokens], 1, dtype=np.int32), tokens.shape[1]
        run = _hashes(text, self.orders, count)
        run |= np.arange(count)
        run.sort()
        return self._replace(text=text, runs=(*self.runs, run))

    def compacted(self, horizon: int) -> "NgramIndex":
        """With few runs, and at most a seventh more than the last `horizon` tokens."""
        *runs, last = self.runs
        while runs and MERGE_RATIO * last.shape[2] >= runs[-1].shape[2]:
            older = runs.pop()
            last = np.concatenate([older, last + older.shape[2]], 2)
            last.sort()
        if runs or (expired := last.shape[2] - horizon) <= 0:
            return self._replace(runs=(*runs, last))
        last = last[_offsets(last) >= expired].reshape(*last.shape[:2], horizon) - expired
        return self._replace(text=self.text[:, expired:].copy(), runs=(last,))

    def matches(self, count: int, depth: int, horizon: int) -> Matches:
        """For each of the last `count` positions, the latest `depth` occurrences of each order."""
        rows, stop = self.text.shape
        hashes, now = _hashes(self.text, self.orders, count), np.arange(stop - count, stop)
        found = []
        for run in reversed(self.runs):
            size, stop = run.shape[2], stop - run.shape[2]
            keys = torch.from_numpy(hashes | (now - stop).clip(0, size))
            places = torch.searchsorted(torch.from_numpy(run), keys).numpy()
            places = places[..., None] - np.arange(1, depth + 1)
            starts = size * np.arange(rows * len(self.orders)).reshape(rows, -1, 1, 1)
            differences = run.take(starts + places, mode="clip") ^ hashes[..., None]
            is_same = (places >= 0) & (differences >> OFFSET_BITS == 0)
            found.append((stop + differences) * is_same)
        end = np.sort(np.concatenate(found, -1))[..., : -depth - 1 : -1]
        end = end.transpose(0, 2, 1, 3).reshape(rows, count, -1)
        is_found = (end > 0) & (now[:, None] - end <= horizon)
        end = np.where(is_found, end, MARGIN - 1)

        windows = sliding_window_view(self.text, MAX_MATCH, 1)
        earlier = windows[np.arange(rows)[:, None, None], end - MAX_MATCH + 1]
        differs = earlier != windows[:, -count:, None]
        # With the latest token as the lowest bit, the trailing zeros are the tokens that agree.
        bits = np.packbits(differs).view(">u2").reshape(end.shape).astype(np.uint16)
        return Matches(end, np.bitwise_count(~bits & (bits - 1)) * is_found.astype(np.int64))

    def tokens_at(self, indices: Ints) -> NDArray[np.int32]:
        """`indices` is [rows, ...]."""
        flat = np.take_along_axis(self.text, indices.reshape(len(indices), -1), 1)
        return flat.reshape(indices.shape)


def _offsets(keys: Ints) -> Ints:
    return keys & (1 << OFFSET_BITS) - 1


def _hashes(text: NDArray[np.int32], orders: tuple[int, ...], count: int) -> Ints:
    """[rows, orders, count]: of the n-grams that end at the last `count` tokens, as keys."""
    tokens = (text[:, -count - max(orders) :] + 2).astype(np.uint64)
    hashes = np.empty((len(text), len(orders), count), np.uint64)
    mixed = np.zeros((len(text), count), np.uint64)
    for order in range(1, max(orders) + 1):
        mixed += tokens[:, tokens.shape[1] - order + 1 - count :][:, :count]
        mixed *= MULTIPLIER
        if order in orders:
            np.right_shift(mixed, OFFSET_BITS + 1, out=hashes[:, orders.index(order)])
    hashes <<= OFFSET_BITS
    return hashes.view(np.int64)
