"""`lpcsm plan`."""

import subprocess
import time
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.repo import Repo

from lpcsm.commands.graph import is_stale, open_repo
from lpcsm.commands.root import enter_study
from lpcsm.commands.slots import plan_slots
from lpcsm.config.base import read_yaml
from lpcsm.config.study import Study

LOOKOUTS = ("library", "check")  # They run every time, to notice changes outside the study.
CONSTANT = ("budgets",)  # Its output never changes, so nothing reruns on its account.


def run() -> None:
    enter_study()
    study = Study.read(Path("params.yaml"))
    with open_repo() as repo:
        stages = _stages_to_run(repo)
    if not stages:
        print("Nothing would rerun.")
        return

    began = time.perf_counter()
    # Imported late, and timed: a stage pays as much to start.
    from lpcsm.benchmark.costs import Cost, Estimator
    from lpcsm.reporting.markup import table

    estimator = Estimator(study, start_seconds=time.perf_counter() - began)
    costs, declared = defaultdict(list), list(read_yaml(Path("dvc.yaml"))["stages"])
    for stage in sorted(stages, key=lambda stage: declared.index(_name(stage))):
        words = str(stage.cmd).split()
        is_ours = words[:3] == ["python", "-m", "pipeline"]
        costs[_name(stage)].append(estimator.cost(words[3], words[4:]) if is_ours else Cost(0))
    rows = [
        [
            name,
            len(cells),
            f"{max(cell.parameters for cell in cells):,}",
            f"{sum(cell.tokens for cell in cells):,}",
            f"{sum(cell.disk_bytes for cell in cells) / 1e6:,.0f}",
            f"{sum(cell.seconds for cell in cells) / 60:,.1f}",
        ]
        for name, cells in costs.items()
    ]
    print(table(["Stage", "Runs", "Parameters", "Tokens read", "Disk MB", "Minutes"], rows, True))
    every = [cell for cells in costs.values() for cell in cells]
    megabytes = sum(cell.disk_bytes for cell in every) / 1e6
    minutes, jobs = sum(cell.seconds for cell in every) / 60, len(plan_slots(study.runtime, None))
    print(
        f"\n{len(every)} stages would run, unless DVC finds some in its cache.\n"
        f"They need about {megabytes:,.0f} MB and {minutes:,.1f} minutes, or {minutes / jobs:,.1f} "
        f"with `lpcsm repro` ({jobs} at once).\nSteps were just timed on {estimator.device_name}; "
        "downloading, tokenizing and compiling are not counted."
    )


def _name(stage: Any) -> str:
    return stage.name.partition("@")[0]


def _stages_to_run(repo: Repo) -> list[Any]:
    graph = repo.index.graph
    order = TopologicalSorter({stage: list(graph.successors(stage)) for stage in graph})
    stale: list[Any] = []
    for stage in order.static_order():
        if stage.cmd and stage.name in LOOKOUTS:
            if subprocess.run(stage.cmd.split()).returncode:
                raise SystemExit(1)
        elif stage.cmd and not stage.always_changed:
            causes = [need for need in graph.successors(stage) if need.name not in CONSTANT]
            if any(need in stale for need in causes) or is_stale(repo, stage):
                stale.append(stage)
    return stale
