"""Run a shrunken copy of the study, and measure each of its stages."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import median
from typing import Any

import torch
from ruamel.yaml import YAML

from lpcsm import layout, usage
from lpcsm.cells import Cell
from lpcsm.code_hashes import CodeHasher
from lpcsm.config.base import validate
from lpcsm.config.data import CORPORA
from lpcsm.config.study import Study
from lpcsm.data.budgets import shortfall
from lpcsm.errors import InputError
from lpcsm.files import read_json
from lpcsm.layout import DATA, ROUTES, corpus_folder, tokens_folder
from lpcsm.planning.estimates import Measured
from lpcsm.planning.shrinking import kinds_of_part, rehearsal_params
from lpcsm.planning.workload import sized_model, work_of
from lpcsm.running.forking import preload, run_forked
from lpcsm.running.graph import cell_of, open_repo
from lpcsm.running.stages import explain_exit
from lpcsm.runtime.choice import wanted_paths

SCRATCH, REPORT = DATA / "rehearsal", Path("reports/rehearsal")
STEPWISE = ("training", "updating")  # Metered step by step, so a median leaves out the warm-up.


class Rehearsal:
    def __init__(self, study: Study, device: torch.device) -> None:
        self.study, self.device = study, device
        self.params = rehearsal_params(study, device)
        self.small = validate(Study, self.params)
        self.whole: dict[str, float] = {}  # The size of each source that was read to its end.
        self.shortfalls: list[str] = []

    def run(self) -> list[Measured]:
        preload(with_mlflow=self.study.tracking.live)
        try:
            self._copy_study()
            with chdir(SCRATCH):
                measured = list(self._run_stages())
            shutil.rmtree(REPORT, ignore_errors=True)
            shutil.copytree(SCRATCH / "reports", REPORT)
            return measured
        finally:
            shutil.rmtree(SCRATCH, ignore_errors=True)

    def _copy_study(self) -> None:
        shutil.rmtree(SCRATCH, ignore_errors=True)
        for folder in filter(Path.exists, map(Path, ("pipeline", "src/lpcsm"))):
            shutil.copytree(folder, SCRATCH / folder)
        # The study's mixers and tasks are copied with whatever else of it they import.
        plugins = [*Path("mixers").glob("*.py"), *Path("tasks").glob("*.py")]
        for name in ("dvc.yaml", *filter(os.path.exists, CodeHasher().closure(plugins))):
            (SCRATCH / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, SCRATCH / name)
        (SCRATCH / ".dvc").mkdir()
        (SCRATCH / ".dvc/config").write_text("[core]\nno_scm = true\nanalytics = false\n")

    def _run_stages(self) -> Iterator[Measured]:
        self._write_params(None)
        with open_repo() as repo:
            graph = repo.index.graph
            cells = {stage: cell for stage in repo.index.stages if (cell := cell_of(stage))}
        left, count, outputs, latest = list(cells), len(cells), set(), 0
        ran: dict[Any, int] = {}
        while left:
            # What follows the latest stage goes first, so that few checkpoints exist at once.
            ready = [s for s in left if not any(need in left for need in graph.successors(s))]
            stage = max(
                ready, key=lambda s: max((ran.get(n, 0) for n in graph.successors(s)), default=0)
            )
            left.remove(stage)
            ran[stage] = latest = latest + 1
            print(f"[{latest}/{count}] {stage.addressing}", flush=True)
            yield self._measure(cells[stage])
            outputs |= {out.fs_path for out in stage.outs if out.fs_path.endswith(".safetensors")}
            shutil.rmtree(layout.SCRATCH, ignore_errors=True)
            for unneeded in outputs - {dep.fs_path for later in left for dep in later.deps}:
                Path(unneeded).unlink(missing_ok=True)
            if stage.name == "budgets":
                self._judge_budgets()

    def _write_params(self, cell: Cell | None) -> None:
        """A stage is compiled if it would be with its real budget."""
        runtime, tokens = self.study.runtime, 0
        if cell and cell.has_model:
            tokens = getattr(self.study.train, cell.run.route).tokens
        compiled = wanted_paths(runtime, self.device, self.study.model.width, tokens).compile
        self.params["runtime"]["compile"] = compiled
        YAML(typ="safe").dump(self.params, Path("params.yaml"))

    def _measure(self, cell: Cell) -> Measured:
        self._write_params(cell)
        (file := Path("usage.json").absolute()).unlink(missing_ok=True)
        # Its runs go to a store of its own, never to the user's.
        own = {
            "MLFLOW_TRACKING_URI": "",
            "DVC_ROOT": str(Path.cwd()),
            usage.FILE_VARIABLE: str(file),
        }
        began = time.perf_counter()
        status = run_forked([cell.stage, *cell.values], dict(os.environ) | own)
        seconds = time.perf_counter() - began
        if status:
            name = " ".join([cell.stage, *cell.values])
            raise InputError(f"the rehearsal of {name} failed: {explain_exit(status)}")
        peak = (used := read_json(file))["peak_bytes"]
        print(f"    {seconds:.0f} s, {peak / 1e9:.1f} GB", flush=True)

        work = work_of(self.small, cell, self._text_bytes())
        spent = {name: used["spent"][name] for name in work.amounts if name in used["spent"]}
        fixed = seconds - sum(map(sum, spent.values()))
        scaled = {n: median(t) * len(t) if n in STEPWISE else sum(t) for n, t in spent.items()}
        kinds = sorted(kinds_of_part(sized_model(self.small, cell.variant)))
        return Measured(cell, kinds, work, fixed, scaled, peak, used["gpu_bytes"])

    def _text_bytes(self) -> dict[str, float]:
        files = {name: corpus_folder(name) / "about.json" for name in CORPORA}
        return {name: read_json(f)["train_bytes"] for name, f in files.items() if f.exists()}

    def _judge_budgets(self) -> None:
        """The real budgets against the real corpora, whose tokens are scaled from the samples'."""
        corpora = {name: read_json(tokens_folder(name) / "about.json") for name in CORPORA}
        for name, corpus in corpora.items():
            sampled, real = (getattr(s.data, name).megabytes for s in (self.small, self.study))
            if corpus["train_bytes"] < sampled * 1e6:
                self.whole[name] = corpus["train_bytes"]
            else:
                corpus["train_tokens"] *= real / sampled
        trained = {run.stage for runs in self.study.runs.values() for run in runs}
        for stage in filter(trained.__contains__, ROUTES):
            budget, corpus = getattr(self.study.train, stage), corpora[ROUTES[stage]]
            if problem := shortfall(stage, budget, corpus, self.study.data.max_epochs):
                self.shortfalls.append(problem)
                print(f"The real study would be refused: {problem}", flush=True)
