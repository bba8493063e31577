"""How near a set of arms comes to low loss on both the old text and the new."""

import numpy as np
import pandas as pd

WEIGHTS = np.linspace(0.1, 0.9, 9)  # Of the general loss; the rest is on the mathematics loss.


def frontier_loss(continual: pd.DataFrame, kind: str) -> pd.Series:
    """By seed: the lowest weighted loss that any arm of `kind` reaches, averaged over weightings.

    Not training at all is open to every kind.
    """
    arms = continual[continual.kind.isin([kind, "start"])]
    weighted = np.outer(arms.general_loss, WEIGHTS) + np.outer(arms.math_loss, 1 - WEIGHTS)
    return pd.DataFrame(weighted, arms.seed).groupby("seed").min().mean(axis=1)
