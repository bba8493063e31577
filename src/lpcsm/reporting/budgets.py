"""Whether an effect in stage A depends on the budget."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from lpcsm.layout import BASE, SHORT_A
from lpcsm.reporting.rules import ALPHA, Effects, holm
from lpcsm.reporting.statistics import Interval, t_interval
from lpcsm.reporting.tables import select


class Contrast(NamedTuple):
    variant: str
    control: str = BASE
    measure: str = "val_loss"


class Trend(NamedTuple):
    short: Interval
    long: Interval
    change: Interval  # From the short budget to the long one, paired by seed.
    p_adjusted: float

    @property
    def word(self) -> str:
        if not self.p_adjusted < ALPHA:
            return "no change shown"
        return "grows" if abs(self.long.mean) > abs(self.short.mean) else "shrinks"


def trends(runs: pd.DataFrame, others: Iterable[Contrast] = ()) -> dict[Contrast, Trend]:
    """Of each variant against the base, and of `others`. Holm's method corrects for them all."""

    def effect(stage: str, contrast: Contrast) -> pd.Series:
        variant, control = (
            select(runs, stage=stage, variant=name).set_index("seed")[contrast.measure]
            for name in contrast[:2]
        )
        return (variant - control).dropna()

    variants = select(runs, stage="a").variant.unique()
    contrasts = [*(Contrast(name) for name in variants if name != BASE), *others]
    pairs = {each: (effect(SHORT_A, each), effect("a", each)) for each in contrasts}
    changes = {each: (long - short).dropna() for each, (short, long) in pairs.items()}
    adjusted = holm(Effects.of(changes.values()).p_value).p_adjusted
    return {
        each: Trend(t_interval(pairs[each][0]), t_interval(pairs[each][1]), t_interval(change), p)
        for (each, change), p in zip(changes.items(), adjusted, strict=True)
        if not change.empty
    }
