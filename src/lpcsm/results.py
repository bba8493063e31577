"""Read a study's result files. They are listed from the params: removed runs leave files behind."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from lpcsm.config.grid import Ablation, CmsGrid, Subgrid, Tasks
from lpcsm.errors import InputError
from lpcsm.files import read_json
from lpcsm.layout import (
    BASE,
    FIXED_ARM,
    META_ARMS,
    PRETRAINED,
    SHORT_A,
    SHORT_ROWS_ARM,
    TRADEOFF,
    Run,
)

Result = dict[str, Any]
Results = dict[str, list[Result]]
"""By kind: `train`, each key of `SHAPES`, and each task's name."""


class Shape(NamedTuple):
    """How rows are read. The keys tell them apart, and the last key is the axis of their plots."""

    keys: list[str]
    measures: list[str]


RUN_KEYS = ["stage", "variant", "seed"]
RUN_MEASURES = ["val_loss", "bits_per_byte", "tokens_per_second"]
PROBED = Shape(["condition", "identifiers", "gap"], ["key_ce", "control_ce", "exact_match"])
SHAPES = {
    "tune": Shape(["setting", "value"], ["development_loss"]),
    "probe": PROBED,
    "far": PROBED,
    "continual": Shape(["arm", "lr"], ["general_loss", "math_loss"]),
    "adapt": Shape(["periods", "position"], ["loss"]),
    "tradeoff": Shape(["slowed_by", "factor"], ["forgetting", "second_error"]),
    "reference": Shape(["corpus"], ["bits_per_byte"]),
    "reference_probe": PROBED,
    "reference_cms": Shape(["periods", "document"], ["loss"]),
}


def shape_of(result: Result) -> Shape:
    """The result of a task in `tasks.use` states its own."""
    return Shape(**result["shape"]) if "shape" in result else SHAPES[result["about"]["kind"]]


def list_runs(
    ablation: Ablation, recall: Subgrid, cms: CmsGrid, tasks: Tasks, references: Iterable[str]
) -> dict[str, list[Run]]:
    """The runs that have a result of each kind."""

    def runs(stage: str, variants: Iterable[str], seeds: list[int] = ablation.seeds) -> list[Run]:
        return [Run(stage, variant, seed) for variant in variants for seed in seeds]

    def with_more(stage: str, variants: Iterable[str], favoured: Iterable[str]) -> list[Run]:
        further = dict.fromkeys(favoured, ablation.more.seeds)
        return [r for x in variants for r in runs(stage, [x], ablation.seeds + further.get(x, []))]

    a, short = (with_more(s, ablation.variants, ablation.more.variants) for s in ("a", SHORT_A))
    b = with_more("b", [*ablation.continued, FIXED_ARM], [BASE, FIXED_ARM])
    c = with_more("c", ablation.continued, [BASE])
    controls = short + with_more("c", [SHORT_ROWS_ARM], [SHORT_ROWS_ARM])
    trained_to_recall = runs("recall", recall.variants, recall.seeds)
    tunable = (run for run in a + b + c + trained_to_recall if run.variant != FIXED_ARM)
    meta = runs("meta", [f"{name}_{arm}" for name in cms.meta for arm in META_ARMS])
    return {
        "tune": list(dict.fromkeys(run._replace(seed=0) for run in tunable)),
        "train": a + b + c + trained_to_recall + meta + controls,
        "probe": a + c + trained_to_recall,
        "far": runs("recall", recall.far, recall.seeds),
        "continual": runs("continual", cms.continual),
        "adapt": runs("a", cms.reading) + meta,
        "tradeoff": [TRADEOFF] * len(cms.tradeoff),
        "reference": runs(PRETRAINED, references, [0]),
        "reference_probe": runs(PRETRAINED, references, [0]),
        "reference_cms": runs(PRETRAINED, cms.pretrained, [0]),
    } | {name: [r for s in tasks.stages for r in runs(s, tasks.variants)] for name in tasks.use}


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
    # A `tune_` stage with nothing to choose leaves an empty result.
    return {kind: list(filter(None, map(read_json, paths))) for kind, paths in files.items()}
