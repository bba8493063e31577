"""`make gpu-check`: try each fast path, and measure the figures that docs/speed.md sets goals for.

It needs no DVC, MLflow, pandas or text, so it runs on a bare machine. Each measure is saved as it
ends, and a second call goes on with those that are left.
"""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from lpcsm.benchmark.measure import (
    Case,
    build_step,
    in_new_process,
    measure_generation,
    measure_training,
    trial_of,
)
from lpcsm.config.study import Study
from lpcsm.errors import InputError, exit_with_message
from lpcsm.files import read_json, write_json, write_whole
from lpcsm.layout import BASE, ROUTES
from lpcsm.reporting.markup import table
from lpcsm.runtime.device import choose_device, describe
from lpcsm.runtime.fast_paths import PLAIN, FastPaths
from lpcsm.training.execution import training_paths
from lpcsm.training.self_check import errors

Found = dict[str, dict[str, Any]]
Measure = Callable[[Case], dict[str, Any]]

BASELINE, OURS = "transformer", (BASE, "associative")
RATE = "train_tokens_per_second"


def compare_paths(case: Case) -> dict[str, Any]:
    """For each path, the error that came nearest to its limit."""
    step = build_step(case, choose_device(case.study.runtime))
    trial, wanted = trial_of(step, case), training_paths(step, float("inf"))
    alone = [FastPaths(**{name: True}) for name in wanted.names]
    if wanted.compile:  # These take long, so they are a measure of their own.
        compiled = FastPaths(bfloat16=wanted.bfloat16, compile=True)
        alone = [*{compiled: 0, replace(compiled, flex_attention=wanted.flex_attention): 0}]
    found = {}
    for paths in alone:
        length = trial.length_for(paths)
        try:
            compared = errors(trial.run(paths, length), trial.run(PLAIN, length), paths)
        except Exception as error:  # Compilers and drivers share no class of errors.
            found[str(paths)] = f"FAILED: {type(error).__name__}: {error}"
            continue
        what, error_size, limit = max(compared, key=lambda x: (not x[1] <= x[2], x[1] / x[2]))
        verdict = "agrees" if error_size <= limit else "FAILED"
        found[str(paths)] = f"{verdict}: {what} differs by {error_size:.1e} (limit {limit:.0e})"
    return found


def list_measures(
    study: Study, lengths: list[int], batch: int
) -> Iterator[tuple[str, Measure, Case]]:
    """The most telling first, as time may run out."""

    def case(model: str, length: int, tokens: int = batch, **changes: dict[str, object]) -> Case:
        changes["runtime"] = changes.get("runtime", {}) | {"micro_batch_tokens": tokens}
        sections = {k: getattr(study, k).model_copy(update=v) for k, v in changes.items()}
        return Case(study.model_copy(update=sections), model, length, tokens, 32, seconds=1)

    short, longest, stage = lengths[0], lengths[-1], study.train.a
    for model in OURS:
        yield f"paths {model}", compare_paths, case(model, short, runtime={"compile": False})
    for model in (BASELINE, *OURS):
        yield f"train {model} {short}", measure_training, case(model, short)
    yield "train adamw", measure_training, case(BASELINE, short, optimizer={"matrices": "adamw"})
    for model in (BASELINE, *OURS):
        yield f"decode {model}", measure_generation, case(model, longest)
    yield "stage a", measure_training, case(BASE, stage.length, stage.batch_tokens)
    for length in reversed(lengths[1:]):
        for model in (BASELINE, *OURS):
            yield f"train {model} {length}", measure_training, case(model, length)
    if study.runtime.compile:
        yield f"paths {BASE}, compiled", compare_paths, case(BASE, short)


def figures(found: Found, study: Study, lengths: list[int]) -> Iterator[tuple[str, str]]:
    def value(name: str, measure: str = RATE) -> float:
        return found.get(name, {}).get(measure, float("nan"))

    def show(number: float, form: str) -> str:
        return form.format(number) if number == number else "not measured"

    for name, optimizer in (("train adamw", "AdamW"), (f"train {BASELINE} {lengths[0]}", "Muon")):
        yield f"{BASELINE} at {lengths[0]:,}, {optimizer}", show(value(name), "{:,.0f} tokens/s")
    for model in OURS:
        for length in lengths:
            ratio = value(f"train {model} {length}") / value(f"train {BASELINE} {length}")
            yield f"{model} against it at {length:,}", show(ratio, "{:.2f}×")
        ours, theirs = (value(f"decode {m}", "decode_tokens_per_second") for m in (model, BASELINE))
        yield f"{model} decoding against it at {lengths[-1]:,}", show(ours / theirs, "{:.2f}×")
    # The paper's own: `full` and five ablations in stage A, both arms of B, and C.
    tokens = {stage: getattr(study.train, stage).tokens for stage in ROUTES}
    one_seed, rate = 6 * tokens["a"] + 2 * tokens["b"] + tokens["c"], value("stage a")
    yield "Steps of stage A (extrapolated)", show(tokens["a"] / rate, "{:,.0f} s")
    yield "Steps of one seed (extrapolated)", show(one_seed / rate / 60, "{:,.1f} minutes")
    yield "Peak memory in stage A", show(value("stage a", "peak_megabytes") / 1e3, "{:.1f} GB")
    for name, measured in found.items():
        for key, text in measured.items():
            if name.startswith("paths") or key in ("error", "fast_paths", "decode_paths"):
                yield f"{name}: {key}", " ".join(text.split())[:200]


def main(argv: list[str] | None = None) -> None:
    began, parser = time.monotonic(), ArgumentParser("gpu-check", description=__doc__)
    parser.add_argument("--params", type=Path, default="pipeline/presets/paper.yaml")
    parser.add_argument("--lengths", type=int, nargs="+", default=[2048, 16_384, 32_768])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--minutes", type=float, default=9, help="after which no measure starts")
    parser.add_argument("--out", type=Path, default="reports/gpu-check")
    options = parser.parse_args(argv)
    study, lengths = Study.read(options.params), sorted(options.lengths)
    runtime = study.runtime.model_copy(update={"device": options.device})
    study = study.model_copy(update={"runtime": runtime})
    if missing := {BASELINE, *OURS} - set(study.ablation.defined):
        raise InputError(f"{options.params} needs the variants {', '.join(sorted(missing))}")
    machine = f"{describe(choose_device(runtime))}, torch {torch.__version__}"

    file, about = options.out / "gpu-check.json", [machine, lengths, study.model_dump(mode="json")]
    earlier = read_json(file) if file.exists() else {}
    # Only a check that was cut short goes on; a finished one is made afresh.
    found: Found = earlier["found"] if earlier.get("left") and earlier["about"] == about else {}
    left = [each for each in list_measures(study, lengths, lengths[-1]) if each[0] not in found]
    while left and time.monotonic() - began < 60 * options.minutes:
        name, measure, case = left.pop(0)
        print(f"{time.monotonic() - began:4.0f} s  {name}", flush=True)
        try:
            found[name] = in_new_process(measure, case)
        except Exception as error:  # One that fails must not cost the rest their booked time.
            found[name] = {"error": f"FAILED: {type(error).__name__}: {error}"}
        write_json(file, {"about": about, "found": found, "left": [each[0] for each in left]})

    text = f"{machine}\n\n{table(['Figure', 'Value'], figures(found, study, lengths), True)}\n"
    write_whole(options.out / "gpu-check.md", text.encode())
    print(text + f"\n{len(left)} measures are left: run this again to go on." * bool(left))
    sys.exit("FAILED" in text)


if __name__ == "__main__":
    with exit_with_message():
        main()
