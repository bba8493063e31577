"""The time, memory and disk that stages will need, scaled from a rehearsal by their work."""

from collections import defaultdict
from typing import Any, NamedTuple

from lpcsm.benchmark.measure import random_batch, timed
from lpcsm.cells import Cell
from lpcsm.config.data import CORPORA
from lpcsm.config.study import Study
from lpcsm.config.train import OptimizerConfig
from lpcsm.files import read_json
from lpcsm.hf.named_tokenizer import vocabulary_of
from lpcsm.layout import BASE, DATA
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.sizing import forward_flops
from lpcsm.planning.shrinking import kinds_of_part
from lpcsm.planning.workload import Work, sized_model, work_of
from lpcsm.reporting.markup import table
from lpcsm.runtime.choice import wanted_paths
from lpcsm.runtime.device import choose_device, describe
from lpcsm.runtime.fast_paths import FastPaths
from lpcsm.training.step import Step

FIGURES = DATA / "rehearsal.json"
SNAPSHOT_BYTES = 3 * 10  # A parameter: two snapshots and one being written, with optimizer state.
TIMED_TOKENS = {"cpu": 1024, "cuda": 16_384}
START_SECONDS = 3  # Of a stage, roughly, where no rehearsal has measured it.


class Measured(NamedTuple):
    """One stage of a rehearsal."""

    cell: Cell
    kinds: list[str]  # Of its model's parts.
    work: Work
    fixed_seconds: float  # Starting, compiling, checking and saving.
    seconds: dict[str, float]  # By activity.
    peak_bytes: float
    gpu_bytes: float

    @classmethod
    def read(cls, values: list[Any]) -> "Measured":
        (stage, cell_values), kinds, work, *rest = values
        return cls(Cell(stage, tuple(cell_values)), kinds, Work(*work), *rest)


class Estimate(NamedTuple):
    work: Work
    seconds: float
    peak_bytes: float = 0
    gpu_bytes: float = 0
    memory_is_measured: bool = False


class Estimator:
    def __init__(self, study: Study) -> None:
        self.study, self.device = study, choose_device(study.runtime)
        self.text_bytes = {name: getattr(study.data, name).megabytes * 1e6 for name in CORPORA}
        self.measured: list[Measured] = []
        figures = read_json(FIGURES) if FIGURES.exists() else {}
        if figures.get("setting") == setting_of(study, describe(self.device)):
            self.measured = [Measured.read(values) for values in figures["stages"]]
            for name, size in figures["whole_sources"].items():
                self.text_bytes[name] = min(self.text_bytes[name], size)
        self._flops_per_second = 0.0

    def estimate(self, cell: Cell) -> Estimate:
        work = work_of(self.study, cell, self.text_bytes)
        # A sweep may have been off in the rehearsal, but its tries are runs of the stage itself.
        stage = cell.stage.replace("tune_", "train_") if work.amounts else cell.stage
        alike = [m for m in self.measured if (m.cell.stage, m.cell.arm) == (stage, cell.arm)]
        if not alike:
            flops = work.amounts.get("training", 0) + work.amounts.get("scoring", 0)
            return Estimate(work, START_SECONDS + (flops and flops / self._rough_rate()))
        kinds = kinds_of_part(sized_model(self.study, cell.variant))
        alike = [m for m in alike if bool(m.work.amounts) == bool(work.amounts)] or alike
        near = min(alike, key=lambda m: (m.cell.variant != cell.variant, len(kinds ^ {*m.kinds})))
        seconds = near.fixed_seconds + sum(
            near.seconds.get(activity, 0) * amount / near.work.amounts[activity]
            for activity, amount in work.amounts.items()
        )
        more = work.held_bytes - near.work.held_bytes
        peak, on_gpu = near.peak_bytes, near.gpu_bytes
        peak, on_gpu = (peak, on_gpu + more) if on_gpu else (peak + more, 0)
        same = near.work.parameters == work.parameters and near.cell.variant == cell.variant
        same &= near.work.amounts.get("text") == work.amounts.get("text")
        return Estimate(work, seconds, peak, on_gpu, same and not more)

    def _rough_rate(self) -> float:
        """FLOPs a second, from two uncompiled steps of one block of `full`."""
        if not self._flops_per_second:
            study, vocabulary = self.study, min(vocabulary_of(self.study.tokenizer), 1024)
            config = study.variant(BASE).override({"blocks": 1})
            length = max(
                min(study.train.a.length, TIMED_TOKENS[self.device.type]), config.chunk + 1
            )
            batch = random_batch(
                max(1, TIMED_TOKENS[self.device.type] // length), length, vocabulary
            )
            model = LanguageModel(config, vocabulary).to(self.device)
            step = Step(model, OptimizerConfig(matrices="adamw"), study.loss, study.runtime, 1)
            wanted = wanted_paths(study.runtime, self.device, config.width, 0)
            step.use(FastPaths(wanted.bfloat16, wanted.onednn))
            flops = 3 * batch.weights.size * forward_flops(config, vocabulary, length)
            self._flops_per_second = flops / min(timed(lambda: step(batch, 0.0), self.device, 2))
        return self._flops_per_second

    def summary(self, cells: list[Cell], jobs: int) -> str:
        by_stage = defaultdict(list)
        for cell in cells:
            by_stage[cell.stage].append(self.estimate(cell))
        every = [each for estimates in by_stage.values() for each in estimates]
        memories = {"peak_bytes": "Peak GB", "gpu_bytes": "GPU GB"}
        memories = {k: v for k, v in memories.items() if any(getattr(e, k) for e in every)}
        header = ["Stage", "Runs", "Parameters", "Tokens read", "Disk MB", "Minutes"]
        rows = [
            [
                stage,
                len(estimates),
                f"{max(each.work.parameters for each in estimates):,}",
                f"{sum(each.work.tokens for each in estimates):,}",
                f"~{sum(each.work.disk_bytes for each in estimates) / 1e6:,.0f}",
                f"~{sum(each.seconds for each in estimates) / 60:,.1f}",
                *(_peak(estimates, memory) for memory in memories),
            ]
            for stage, estimates in by_stage.items()
        ]
        snapshots = jobs * SNAPSHOT_BYTES * max(each.work.parameters for each in every)
        disk = (snapshots + sum(each.work.disk_bytes for each in every)) / 1e9
        seconds = sum(each.seconds for each in every)
        peaks = "".join(f"{title}, a stage: {_peak(every, m)}\n" for m, title in memories.items())
        source = (
            "Times are scaled from the rehearsal, and count compiling for every seed."
            if self.measured
            else "Times are rough, from one uncompiled block; `lpcsm rehearse` measures them."
        )
        return (
            f"{table([*header, *memories.values()], rows, aligned=True)}\n\n"
            f"{len(every)} stages on {describe(self.device)}. `~` marks what is extrapolated.\n"
            f"Time: ~{_duration(seconds)}, or ~{_duration(seconds / jobs)} with `lpcsm repro` "
            f"({jobs} at once)\n{peaks}Disk GB: ~{disk:,.1f}\n{source}"
        )


def setting_of(study: Study, device: str) -> list[object]:
    """What a rehearsal's figures hold for. Budgets, seeds and variants may change."""
    lengths = [budget.length for _, budget in study.train]
    sources = [getattr(study.data, name).source for name in CORPORA]
    sections = study.model_dump(mode="json", include={"model", "tokenizer", "runtime"})
    return [device, lengths, sources, sections]


def _peak(estimates: list[Estimate], memory: str) -> str:
    largest = max(estimates, key=lambda each: getattr(each, memory))
    return f"{'~' * (not largest.memory_is_measured)}{getattr(largest, memory) / 1e9:.1f}"


def _duration(seconds: float) -> str:
    return f"{seconds / 60:,.1f} minutes" if seconds < 7200 else f"{seconds / 3600:,.1f} hours"
