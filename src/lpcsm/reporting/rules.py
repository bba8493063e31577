"""From effects and their noise to verdicts, at stated error rates.

A study's claims lie along the last axis of every array, so many studies can be judged at once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import nctdtr, stdtr, stdtrit

from lpcsm.reporting.statistics import MIN_SEEDS

ALPHA, POWER, MAX_SEEDS = 0.05, 0.8, 10_000
VERDICTS = SUPPORTED, CONTRADICTED, NEGLIGIBLE, INCONCLUSIVE = (
    "supported",
    "contradicted",
    "negligible",
    "inconclusive",
)

Floats = NDArray[np.float64]


class Effects(NamedTuple):
    """Of paired differences over seeds. No noise is pooled: it differs widely by contrast."""

    mean: Floats
    deviation: Floats
    seeds: Floats

    @classmethod
    def of(cls, samples: Iterable[pd.Series]) -> "Effects":
        return cls(
            *np.array([(x.mean(), x.std(), len(x)) for x in samples], float).reshape(-1, 3).T
        )

    @property
    def error(self) -> Floats:
        """NaN with too few seeds, which leaves that effect out of every test."""
        enough = np.where(self.seeds >= MIN_SEEDS, self.seeds, np.nan)
        return np.maximum(self.deviation, 1e-100) / np.sqrt(enough)

    @property
    def p_value(self) -> Floats:
        return 2 * stdtr(self.seeds - 1, -np.abs(self.mean) / self.error)

    def half_width(self, alpha: Floats | float) -> Floats:
        return stdtrit(self.seeds - 1, 1 - alpha / 2) * self.error


class Holm(NamedTuple):
    p_adjusted: Floats
    alpha: Floats  # The level that each test faced; its interval there excludes zero if it passed.


def holm(p_values: Floats) -> Holm:
    """A NaN is no test, and does not count."""
    order = np.argsort(p_values, -1)
    rank, tests = np.argsort(order, -1), np.isfinite(p_values).sum(-1, keepdims=True)
    scaled = np.take_along_axis(p_values * (tests - rank), order, -1)
    adjusted = np.take_along_axis(np.maximum.accumulate(scaled, -1), rank, -1).clip(max=1)
    passed = (adjusted < ALPHA).sum(-1, keepdims=True)
    return Holm(adjusted, ALPHA / np.maximum(1, tests - np.minimum(rank, passed)))


def decide(effects: Effects, signs: ArrayLike, margins: ArrayLike) -> NDArray[np.str_]:
    differs = holm(effects.p_value).p_adjusted < ALPHA
    # Two one-sided tests: both reject just when this interval lies within the margin.
    equivalent = np.abs(effects.mean) + effects.half_width(2 * ALPHA) < np.asarray(margins)
    as_claimed = np.sign(effects.mean) == np.asarray(signs)
    return np.select([differs & as_claimed, differs, equivalent], VERDICTS[:3], INCONCLUSIVE)


def seeds_needed(effect: float, deviation: float, claims: int) -> int | None:
    """For a fresh study to detect `effect` with `POWER`, at the strictest level that Holm sets."""
    if not (effect > 0 and deviation >= 0):
        return None
    seeds = np.arange(MIN_SEEDS, MAX_SEEDS + 1)
    critical = stdtrit(seeds - 1, 1 - ALPHA / claims / 2)
    shift = np.minimum(effect / max(deviation, 1e-100) * np.sqrt(seeds), 3 * critical + 6)
    enough = nctdtr(seeds - 1, shift, critical) <= 1 - POWER
    return int(seeds[enough][0]) if enough.any() else None
