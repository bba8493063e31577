"""How near a set of arms comes to low loss on both the old text and the new."""

import numpy as np
import pandas as pd

WEIGHTS = np.linspace(0.1, 0.9, 9)  # Of the general loss; the rest is on the mathematics loss.


def frontier_loss(continual: pd.DataFrame, kind: str) -> pd.Series:
    """By seed: the weighted held-out loss of the best arm of `kind`, averaged over weightings.

    The best arm is picked on development text. Not training at all is open to every kind.
    """

    def weighted(arms: pd.DataFrame, column: str) -> np.ndarray:
        general, math = arms[f"general_{column}"], arms[f"math_{column}"]
        return np.outer(general, WEIGHTS) + np.outer(math, 1 - WEIGHTS)

    losses = {}
    for seed, arms in continual[continual.kind.isin([kind, "start"])].groupby("seed"):
        best = weighted(arms, "development_loss").argmin(0, keepdims=True)
        losses[seed] = np.take_along_axis(weighted(arms, "loss"), best, 0).mean()
    return pd.Series(losses, dtype=float)
