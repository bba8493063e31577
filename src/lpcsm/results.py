"""Read a study's result files. They are listed from the params: removed runs leave files behind."""

from dataclasses import dataclass
from typing import Any

from lpcsm.config.grid import Ablation, Subgrid
from lpcsm.errors import InputError
from lpcsm.files import read_json
from lpcsm.layout import FIXED_ARM, Run

Result = dict[str, Any]


@dataclass(frozen=True)
class Results:
    training: list[Result]
    probes: list[Result]


def list_runs(ablation: Ablation, recall: Subgrid) -> list[Run]:
    variants = {
        "a": list(ablation.variants),
        "b": [*ablation.continued, FIXED_ARM],
        "c": ablation.continued,
    }
    return [
        Run(stage, variant, seed)
        for stage, names in variants.items()
        for variant in names
        for seed in ablation.seeds
    ] + [Run("recall", variant, seed) for variant in recall.variants for seed in recall.seeds]


def read_results(runs: list[Run]) -> Results:
    training = [run.result for run in runs]
    probes = [run.probe_result for run in runs if run.stage != "b"]
    if missing := [str(path) for path in training + probes if not path.exists()]:
        raise InputError(f"these runs failed or have not been run: {', '.join(missing)}")
    return Results([read_json(path) for path in training], [read_json(path) for path in probes])
