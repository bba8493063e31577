"""`lpcsm repro`: `dvc repro`, with independent stages at once."""

import os
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.repo import Repo

from lpcsm.commands.graph import is_stale, open_repo
from lpcsm.commands.root import enter_study
from lpcsm.commands.slots import plan_slots
from lpcsm.config.study import Study
from lpcsm.errors import InputError


def run(jobs: int | None) -> None:
    enter_study()
    slots = plan_slots(Study.read(Path("params.yaml")), jobs)
    with open_repo() as repo:
        _run_graph(repo, slots)


def _run_graph(repo: Repo, slots: list[dict[str, str]]) -> None:
    graph = repo.index.graph

    @cache
    def depth(stage: Any) -> int:
        """The longest chain that waits for a stage: starting long ones first ends soonest."""
        return 1 + max(map(depth, graph.predecessors(stage)), default=0)

    order = TopologicalSorter({stage: list(graph.successors(stage)) for stage in graph})
    order.prepare()
    ready: list[Any] = []
    running: dict[Future[int], tuple[Any, dict[str, str]]] = {}
    failed: list[str] = []
    finished = 0
    with ThreadPoolExecutor(len(slots)) as pool:
        while running or (order.is_active() and not failed):
            ready = sorted([*ready, *order.get_ready()], key=lambda s: (-depth(s), s.addressing))
            if ready and slots and not failed:
                stage = ready.pop(0)
                finished += 1
                if not is_stale(repo, stage):
                    order.done(stage)
                    continue
                print(f"[{finished}/{len(graph)}] Running stage '{stage.addressing}'", flush=True)
                slot = slots.pop()
                running[pool.submit(_reproduce, stage.addressing, slot)] = stage, slot
                continue
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                stage, slot = running.pop(future)
                slots.append(slot)
                if future.result():
                    failed.append(stage.addressing)
                else:
                    order.done(stage)
    if failed:
        raise InputError(f"{', '.join(failed)} failed, for the reason above; finished work is kept")


def _reproduce(name: str, slot: dict[str, str]) -> int:
    command = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", "--quiet", "-s", name]
    return subprocess.run(command, env=os.environ | slot).returncode
