"""The report on the sweeps that chose settings."""

import pandas as pd

from lpcsm.reporting.markup import number, table
from lpcsm.reporting.tables import Tables
from lpcsm.training.tuning import edge_warning


def tuning_section(tables: Tables) -> list[str]:
    if tables.tuning.empty:
        return []
    blocks = [
        "## Tuning",
        "Loss on development text after each try, with a seed of its own; the chosen value is in "
        "bold. In the recall stage, the loss on answers is added.",
    ]
    for (stage, setting), sweeps in tables.tuning.groupby(["stage", "setting"], sort=False):
        rows, warnings = [], []
        for variant, tries in sweeps.groupby("variant", sort=False):
            rows.append([f"`{variant}`", *map(_cell, tries.development_loss, tries.chosen)])
            best = tries.value[tries.chosen].item()
            if warning := edge_warning(f"`{setting}`", best, list(tries.value)):
                warnings.append(f"- **Warning** for `{variant}`: {warning}.")
        header = [f"Stage {stage}: `{setting}`", *(f"{value:g}" for value in tries.value)]
        blocks += [table(header, rows), *["\n".join(warnings)] * bool(warnings)]
    return blocks


def _cell(loss: float, is_chosen: bool) -> str:
    if pd.isna(loss):
        return "diverged"
    return f"**{number(loss)}**" if is_chosen else number(loss)
