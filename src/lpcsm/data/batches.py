"""Batches are a function of the seed and the step, so that every run can see the same ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lpcsm.data.token_files import Tokens

PAST_ROWS = 16  # The length of a row's past, in rows.


class Batch(NamedTuple):
    tokens: NDArray[np.int64]  # [rows, length + 1]: each token is the target of the one before.
    weights: NDArray[np.float32]  # [rows, length]: of each target in the loss.
    past: NDArray[np.int64] | None = None  # [rows, any]: what came before, for a table to look in.
    charges: NDArray[np.float32] | None = None  # [rows, length]: for writing each token to memory.

    def halved(self) -> "Batch":
        """The same targets, in twice as many rows of half the length."""
        half = self.weights.shape[1] // 2
        tokens = np.concatenate([self.tokens[:, : half + 1], self.tokens[:, half:]])
        past = self.past
        if past is not None:
            past = np.concatenate(
                [past, np.concatenate([past, self.tokens[:, :half]], 1)[:, half:]]
            )
        return Batch(tokens, np.concatenate(np.split(self.weights, 2, axis=1)), past)


def count_rows(tokens: Tokens, length: int) -> int:
    return (len(tokens) - 1) // length


def cut_rows(tokens: Tokens, rows: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    return np.asarray(tokens[rows[:, None] * length + np.arange(length + 1)], np.int64)


def spread_rows(tokens: Tokens, length: int, budget: int) -> NDArray[np.int64]:
    """Up to `budget` targets, in rows spread evenly over `tokens`."""
    available = count_rows(tokens, length)
    wanted = min(available, max(1, budget // length))
    return cut_rows(tokens, np.arange(wanted) * available // wanted, length)


class TextBatches:
    """Shuffled rows of a token file. No row comes twice before every row has come once."""

    def __init__(
        self, tokens: Tokens, rows: int, length: int, seed: list[int], end: int | None = None
    ) -> None:
        """Given the `end` token, each row comes with its past, which a table needs."""
        self.end = end
        self.tokens, self.rows, self.length, self.seed = tokens, rows, length, seed
        self.available = count_rows(tokens, length)
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __call__(self, step: int) -> Batch:
        rows = np.array([self._row(step * self.rows + index) for index in range(self.rows)])
        weights = np.ones((self.rows, self.length), np.float32)
        past = None if self.end is None else np.stack([self._past(r * self.length) for r in rows])
        return Batch(cut_rows(self.tokens, rows, self.length), weights, past)

    def in_halves(self, step: int) -> Batch:
        return self(step).halved()

    def _past(self, start: int) -> NDArray[np.int64]:
        """What the row's own document has before it, after as many end tokens as fill the room."""
        past = np.full(PAST_ROWS * self.length, self.end)
        text = self.tokens[max(0, start - len(past)) : start]
        text = text[np.flatnonzero(text == self.end).max(initial=-1) + 1 :]
        past[len(past) - len(text) :] = text
        return past

    def _row(self, index: int) -> int:
        epoch, place = divmod(index, self.available)
        if epoch != self._epoch:
            generator = np.random.default_rng([*self.seed, epoch])
            self._epoch, self._order = epoch, generator.permutation(self.available)
        return int(self._order[place])
