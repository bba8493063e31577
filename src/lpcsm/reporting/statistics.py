"""95% intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

MIN_SEEDS = 3
Z = 1.959964


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def t_interval(values: Iterable[float]) -> Interval:
    """Student's t for the mean. One value has no ends, and no values no mean: those are NaN."""
    sample = np.array(list(values), float)
    if len(sample) < 2:
        return Interval(float(sample[0]) if len(sample) else math.nan, math.nan, math.nan)
    half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample))
    return Interval(float(sample.mean()), float(sample.mean() - half), float(sample.mean() + half))


def wilson_interval(share: float, trials: int) -> Interval:
    """For a share of successes; unlike the normal interval, it is sound at 0% and at 100%."""
    centre = share + Z**2 / (2 * trials)
    half = Z * math.sqrt(share * (1 - share) / trials + Z**2 / (4 * trials**2))
    scale = 1 + Z**2 / trials
    return Interval(share, max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale))
