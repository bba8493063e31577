"""`lpcsm bench`."""

import sys
from concurrent.futures import BrokenExecutor
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lpcsm.benchmark import summary
from lpcsm.benchmark.measure import (
    GPT2,
    LIBRARY_MODELS,
    Case,
    in_new_process,
    measure_generation,
    measure_training,
)
from lpcsm.commands.root import enter_study
from lpcsm.config.base import read_yaml, validate
from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.files import write_json, write_whole
from lpcsm.layout import BASE
from lpcsm.reporting.tables import BASELINES
from lpcsm.runtime.device import choose_device

DEFAULT_MODELS = (BASE, "sparse", "associative", *BASELINES, GPT2)
# Lengths, tokens a step, and sequences decoded together.
DEFAULTS = {"cpu": ([256, 2048, 8192], 2048, 32), "cuda": ([2048, 16_384, 32_768], 32_768, 32)}


def run(
    models: list[str] | None,
    lengths: list[int] | None,
    batch_tokens: int | None,
    sequences: int | None,
    optimizer: str | None,
    threads: int | None,
    compile: bool | None,
    seconds: float,
    out: Path | None,
) -> None:
    folder = out.resolve() if out else Path("reports/bench")
    enter_study()
    study = Study.read(Path("params.yaml"))
    usual_lengths, usual_batch, usual_sequences = DEFAULTS[choose_device(study.runtime).type]
    batch_tokens = batch_tokens or usual_batch
    params = read_yaml(Path("params.yaml"))
    params["runtime"] |= {
        "threads": threads or study.runtime.threads,
        "micro_batch_tokens": batch_tokens,
        "compile": study.runtime.compile if compile is None else compile,
    }
    params["optimizer"] |= {"matrices": optimizer or study.optimizer.matrices}
    study = validate(Study, params)

    pairs = product(sorted(set(lengths or usual_lengths)), _choose_models(models, study))
    cases = [
        Case(study, model, length, batch_tokens, sequences or usual_sequences, seconds)
        for length, model in pairs
    ]
    if short := [case.length for case in cases if case.length <= study.model.chunk]:
        raise InputError(
            f"--lengths {short[0]} must exceed model.chunk, which is {study.model.chunk}"
        )
    rows = [_measure(case) for case in tqdm(cases, "bench", unit="case")]

    frame = summary.tabulate(rows)
    write_json(folder / "bench.json", rows)
    write_whole(folder / "bench.md", (summary.as_markdown(frame) + "\n").encode())
    summary.plot(frame, folder / "bench.png")
    print(summary.as_markdown(frame))
    ran = ", ".join({f"{row['device']}: {row['fast_paths']}" for row in rows if "device" in row})
    print(f"\nTrained on {ran}. The table, JSON and plot are in {folder}.")


def _choose_models(asked: list[str] | None, study: Study) -> list[str]:
    known = list(study.ablation.defined)
    if find_spec("transformers"):
        known += [name for name, variant in LIBRARY_MODELS.items() if variant in known]
    hint = f"each of {', '.join(LIBRARY_MODELS)} needs its variant, and pip install '.[hf]'"
    if unknown := [name for name in asked or [] if name not in known]:
        raise InputError(
            f"there is no model {unknown[0]!r}; choose from {', '.join(known)} ({hint})"
        )
    if not asked and GPT2 not in known:
        print(f"Left out: {hint}.", file=sys.stderr)
    return list(dict.fromkeys(asked or [name for name in DEFAULT_MODELS if name in known]))


def _measure(case: Case) -> dict[str, Any]:
    row: dict[str, Any] = {"model": case.model, "length": case.length, "sequences": case.sequences}
    row["batch_tokens"] = case.rows * case.length
    decodes = case.model not in LIBRARY_MODELS or case.model == GPT2
    for measure in (measure_training, *[measure_generation] * decodes):
        try:
            row |= in_new_process(measure, case)
        except (InputError, BrokenExecutor) as error:
            print(f"\n{case.model} at {case.length}: {error}", file=sys.stderr)
    return row
