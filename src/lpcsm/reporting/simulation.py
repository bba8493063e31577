"""How often the rules err, and how often they decide, in studies with a real one's seed noise.

Run it as `python -m lpcsm.reporting.simulation reports/claims.csv`.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lpcsm.errors import InputError, exit_with_message
from lpcsm.reporting.markup import table
from lpcsm.reporting.rules import CONTRADICTED, NEGLIGIBLE, SUPPORTED, Effects, decide

STUDIES = 10_000


def simulate(claims: pd.DataFrame, effects: ArrayLike, seeds: int) -> NDArray[np.str_]:
    """Verdicts, [studies, claims], where each claim has that true effect and normal noise."""
    noise = np.random.default_rng(0).normal(size=(seeds, STUDIES, len(claims)))
    differences = np.asarray(effects) + noise * claims.seed_sd.to_numpy()
    counts = np.full(len(claims), float(seeds))
    measured = Effects(differences.mean(0), differences.std(0, ddof=1), counts)
    return decide(measured, claims.expected_sign, claims.margin)


def false_verdicts(claims: pd.DataFrame, seeds: int) -> float:
    """The share of studies with no effects in which any claim is supported or contradicted."""
    return float(np.isin(simulate(claims, 0, seeds), [SUPPORTED, CONTRADICTED]).any(1).mean())


def chances(claims: pd.DataFrame, margins: float, verdict: str, seeds: int) -> pd.Series:
    """For each claim: how often it gets `verdict` if it alone has an effect, of so many margins."""
    alone = np.diag(margins * claims.margin * claims.expected_sign)
    shares = [(simulate(claims, x, seeds)[:, i] == verdict).mean() for i, x in enumerate(alone)]
    return pd.Series(shares, claims.claim)


def summary(claims: pd.DataFrame, seeds: int) -> str:
    columns = {
        "No effect: `negligible`": chances(claims, 0, NEGLIGIBLE, seeds),
        "One margin: `negligible`": chances(claims, 1, NEGLIGIBLE, seeds),
        "One margin: `supported`": chances(claims, 1, SUPPORTED, seeds),
        "Four margins: `supported`": chances(claims, 4, SUPPORTED, seeds),
    }
    rows = [
        [f"`{claim.claim}`", f"{claim.seed_sd:.4f}", f"{claim.margin:.4f}"]
        + [f"{shares[claim.claim]:.1%}" for shares in columns.values()]
        for claim in claims.itertuples()
    ]
    return (
        f"With {seeds} seeds and no effects, {false_verdicts(claims, seeds):.1%} of {STUDIES:,} "
        "studies support or contradict any claim.\n\n"
        + table(["Claim", "Seed s.d.", "Margin", *columns], rows)
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("claims", type=Path, help="a study's claims.csv")
    parser.add_argument("--seeds", type=int, choices=range(3, 101), metavar="3..100")
    options = parser.parse_args()
    with exit_with_message():
        claims = pd.read_csv(options.claims)
        if "seed_sd" not in claims or (claims := claims.dropna(subset="seed_sd")).empty:
            raise InputError(f"{options.claims} has no seed noise: it needs two seeds or more")
        print(summary(claims, options.seeds or max(3, claims.seeds.max())))


if __name__ == "__main__":
    main()
