"""The results as data frames, and as CSV files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lpcsm.reporting.paths import path_columns
from lpcsm.reporting.statistics import Z, wilson_interval
from lpcsm.results import RUN_KEYS, Result, Results, Shape, shape_of

BASELINES = ("transformer", "window_only", "gated_deltanet", "mamba2")
PROBE_COLUMNS = [
    *RUN_KEYS,
    *("gap", "identifiers", "prompts", "key_ce", "control_ce", "exact_match"),
    *("attention_reach", "trained_length", "condition"),
    *("gain", "gain_low", "gain_high", "exact_low", "exact_high", "control_exact_match"),
    *("state_bytes", "text_bytes", "texts", "distance", "window"),
]


@dataclass(frozen=True)
class Tables:
    runs: pd.DataFrame
    curves: pd.DataFrame
    probe: pd.DataFrame
    far: pd.DataFrame
    positions: pd.DataFrame
    tuning: pd.DataFrame
    tradeoff: pd.DataFrame
    continual: pd.DataFrame
    continual_paths: pd.DataFrame
    adapt: pd.DataFrame
    adapt_positions: pd.DataFrame
    references: pd.DataFrame
    reference_probe: pd.DataFrame
    reference_cms: pd.DataFrame
    evaluations: dict[str, tuple[pd.DataFrame, Shape]]  # The rows of every kind that has any.

    @classmethod
    def of(cls, results: Results) -> "Tables":
        adapt = _stack(results["adapt"], "rows")
        return cls(
            runs=pd.DataFrame(map(_run_row, results["train"])),
            curves=_stack(results["train"], "curve"),
            probe=_probe_table(results["probe"]),
            far=_probe_table(results.get("far", [])),
            positions=_stack(results["probe"], "positions"),
            tuning=_stack(results.get("tune", []), "rows"),
            tradeoff=_stack(results["tradeoff"], "rows"),
            continual=_stack(results["continual"], "rows"),
            continual_paths=pd.DataFrame(map(path_columns, results["continual"])),
            adapt=_over_positions(adapt),
            adapt_positions=adapt,
            references=_stack(results.get("reference", []), "rows"),
            reference_probe=_probe_table(results.get("reference_probe", [])),
            reference_cms=_stack(results.get("reference_cms", []), "rows"),
            evaluations={
                kind: (_stack(of_kind, "rows"), shape_of(of_kind[0]))
                for kind, of_kind in results.items()
                if kind != "train" and any(result["rows"] for result in of_kind)
            },
        )


def select(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    for column, value in values.items():
        table = table[table[column] == value]
    return table


def write_csv(table: pd.DataFrame, path: Path) -> None:
    def as_text(cell: object) -> object:
        """Keep a spreadsheet from running a user's text as a formula."""
        risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
        return f"'{cell}" if risky else cell

    table.map(as_text).rename(columns=as_text).to_csv(path, index=False, lineterminator="\n")


def _key(result: Result) -> dict[str, Any]:
    return {name: result["about"][name] for name in RUN_KEYS}


def _stack(results: list[Result], field: str) -> pd.DataFrame:
    rows = [_key(result) | row for result in results for row in result[field]]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=RUN_KEYS)


def _run_row(result: Result) -> dict[str, Any]:
    params = result["about"]["params"]
    final = {n.removeprefix("final/"): v for n, v in result["final"].items() if n != "step"}
    held_out = [point["val_loss"] for point in result["curve"] if "val_loss" in point]
    return (
        _key(result)
        | {"parameters": params["parameters"], "tokens": params["train"]["tokens"]}
        | final
        | {
            "val_loss_rise": max(held_out / np.minimum.accumulate(held_out)) - 1,
            "lr": params["train"]["lr"],
            "length": params["train"]["length"],
            "corpus": params["corpus"]["name"],
            "source": params["corpus"]["source"],
            "epochs": params["corpus"]["epochs"],
            "device": params["device"],
            "checkpoint": params["checkpoint"],
        }
        | path_columns(result)
    )


def _over_positions(adapt: pd.DataFrame) -> pd.DataFrame:
    arm = [*RUN_KEYS, "levels", "periods", "rate", "documents", "seconds"]
    adapt = adapt.reindex(columns=[*arm, "tokens", "loss"])
    summed = (
        adapt.assign(loss=adapt.loss * adapt.tokens).groupby(arm, sort=False, dropna=False).sum()
    )
    return summed.assign(loss=summed.loss / summed.tokens).reset_index()


def _probe_table(results: list[Result]) -> pd.DataFrame:
    """With intervals over one model's prompts; those of the claims are over seeds."""
    probe = _stack(results, "rows").reindex(columns=[*PROBE_COLUMNS, "gain_error"])
    gain = probe.control_ce - probe.key_ce
    exact = list(map(wilson_interval, probe.exact_match, probe.prompts))
    return probe.assign(
        attention_reach=probe.attention_reach.astype("Int64"),
        gain=gain,
        gain_low=gain - Z * probe.gain_error,
        gain_high=gain + Z * probe.gain_error,
        exact_low=[interval.low for interval in exact],
        exact_high=[interval.high for interval in exact],
    )[PROBE_COLUMNS]
