"""Read a study's result files. They are listed from the params: removed runs leave files behind."""

from collections.abc import Iterable
from typing import Any

from lpcsm.config.grid import Ablation, CmsGrid, Subgrid
from lpcsm.errors import InputError
from lpcsm.files import read_json
from lpcsm.layout import BASE, FIXED_ARM, META_ARMS, TRADEOFF, Run

Result = dict[str, Any]
Results = dict[str, list[Result]]
"""By kind: train, probe, continual, adapt and tradeoff."""


def list_runs(ablation: Ablation, recall: Subgrid, cms: CmsGrid) -> dict[str, list[Run]]:
    """The runs that have a result of each kind."""

    def runs(stage: str, variants: Iterable[str], seeds: list[int] = ablation.seeds) -> list[Run]:
        return [Run(stage, variant, seed) for variant in variants for seed in seeds]

    a, b = runs("a", ablation.variants), runs("b", [*ablation.continued, FIXED_ARM])
    later = runs("c", ablation.continued) + runs("recall", recall.variants, recall.seeds)
    meta = runs("meta", [f"{name}_{arm}" for name in cms.meta for arm in META_ARMS])
    return {
        "train": a + b + later + meta,
        "probe": a + later,
        "continual": runs("continual", [BASE]),
        "adapt": runs("a", cms.reading) + meta,
        "tradeoff": [TRADEOFF],
    }


def describe_path(result: Result) -> str:
    """The device and fast paths of a training run. Those of 0.1.0 recorded only their device."""
    taken = (
        f"{each['device']}: {' + '.join(each['fast_paths']) or 'plain'}"
        for each in result.get("execution", [])
    )
    return ", then ".join(dict.fromkeys(taken)) or result["about"]["params"]["device"]


def read_results(runs: dict[str, list[Run]]) -> Results:
    files = {kind: [run.result(kind) for run in of_kind] for kind, of_kind in runs.items()}
    if missing := [str(path) for paths in files.values() for path in paths if not path.exists()]:
        raise InputError(f"these runs failed or have not been run: {', '.join(missing)}")
    return {kind: [read_json(path) for path in paths] for kind, paths in files.items()}
