"""`lpcsm plan`."""

import subprocess
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.repo import Repo

from lpcsm.commands.root import enter_study
from lpcsm.config.study import Study
from lpcsm.running.graph import is_stale, open_repo, pipeline_command
from lpcsm.running.slots import plan_slots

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

    # Imported late: they take torch, which a study with nothing to do can be spared.
    from lpcsm.planning.estimates import Estimator
    from lpcsm.planning.workload import Cell

    commands = (pipeline_command(stage) or [stage.name] for stage in stages)
    cells = [Cell(name, tuple(values)) for name, *values in commands]
    print("These would run, unless DVC finds some in its cache.\n")
    print(Estimator(study).summary(cells, len(plan_slots(study, None))))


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
    return [stage for stage in repo.index.stages if stage in stale]
