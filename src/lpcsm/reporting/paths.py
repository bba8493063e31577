"""Which device and fast paths each run took, and which comparisons mix them."""

import pandas as pd

from lpcsm.results import Result, describe_path

MIXED = " *(mixed paths)*"


def path_columns(result: Result) -> dict[str, object]:
    changed = len(result.get("execution", [])) > 1
    return {"path": describe_path(result), "resumed_differently": changed}


def mixes_paths(runs: pd.DataFrame) -> bool:
    """Whether rounding may account for part of a difference between these runs."""
    return not runs.empty and (runs.path.nunique() > 1 or bool(runs.resumed_differently.any()))
