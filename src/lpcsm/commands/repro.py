"""`lpcsm repro`: `dvc repro`, with independent stages at once, from wherever a kill left it."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from graphlib import TopologicalSorter
from itertools import chain
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from filelock import FileLock, Timeout

from lpcsm.commands.root import enter_study
from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.running.forking import preload
from lpcsm.running.graph import explain, is_stale, open_repo, papers_own, with_needs
from lpcsm.running.recovery import recover
from lpcsm.running.slots import plan_slots
from lpcsm.running.stages import Attempt

Slot = dict[str, str]


def run(targets: list[str], jobs: int | None) -> None:
    enter_study()
    study = Study.read(Path("params.yaml"))
    slots = plan_slots(study, jobs)
    preload(with_mlflow=study.tracking.live)
    with open_repo() as repo:
        try:
            alone = FileLock(Path(repo.tmp_dir) / "lpcsm.lock").acquire(timeout=0)
        except Timeout:
            raise InputError("another `lpcsm repro` is running in this study") from None
        with alone:
            recover(repo)
            failures = Scheduler(repo, _graph_of(repo, targets), slots).run()
    if failures:
        raise InputError("\n".join([*failures, "Finished work is kept; `lpcsm report` shows it."]))


def _graph_of(repo: Repo, targets: list[str]) -> Any:
    """The targets with all that they need, or with no targets, everything."""
    graph = repo.index.graph
    named = {
        target: [s for s in graph if target in (s.addressing, s.addressing.partition("@")[0])]
        for target in targets
    }
    if unknown := [target for target, stages in named.items() if not stages]:
        raise InputError(f"no stage is named {unknown[0]!r}; `dvc stage list` lists them")
    return graph.subgraph(with_needs(graph, chain(*named.values()))) if targets else graph


class Scheduler:
    def __init__(self, repo: Repo, graph: Any, slots: list[Slot]) -> None:
        self.repo, self.slots, self.graph = repo, slots, graph
        self.order = TopologicalSorter({s: list(self.graph.successors(s)) for s in self.graph})
        self.running: dict[Future[None], tuple[Attempt, Slot]] = {}
        self.failures: list[str] = []
        self.visited = 0

    def run(self) -> list[str]:
        """After a failure no stage starts, and those that are running finish."""

        @cache
        def depth(stage: Any) -> int:
            """The longest chain that waits for a stage: starting long ones first ends soonest."""
            return 1 + max(map(depth, self.graph.predecessors(stage)), default=0)

        self.order.prepare()
        ready: list[Any] = []
        first, names = papers_own(self.graph), {stage: stage.addressing for stage in self.graph}
        with ThreadPoolExecutor(len(self.slots)) as pool:
            while self.running or (self.order.is_active() and not self.failures):
                ready += self.order.get_ready()
                ready.sort(key=lambda stage: (stage not in first, -depth(stage), names[stage]))
                if ready and self.slots and not self.failures:
                    self._start(Attempt(self.repo, ready.pop(0)), pool)
                    continue
                for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                    self._finish(future)
        return self.failures

    def _start(self, attempt: Attempt, pool: ThreadPoolExecutor) -> None:
        stage = attempt.stage
        self.visited += 1
        count = f"[{self.visited}/{len(self.graph)}]"
        with self._noting_failure(attempt):
            if not is_stale(stage):
                self.order.done(stage)
            elif not stage.cmd:  # Data under `dvc add` or `dvc import`.
                self.repo.reproduce(stage.addressing, single_item=True)
                self.order.done(stage)
            elif attempt.begin():
                print(f"{count} Running stage '{stage.addressing}'", flush=True)
                slot = self.slots.pop()
                self.running[pool.submit(attempt.run, slot)] = attempt, slot
            else:
                print(f"{count} Stage '{stage.addressing}' is restored from the cache", flush=True)
                attempt.record()
                self.order.done(stage)

    def _finish(self, future: Future[None]) -> None:
        attempt, slot = self.running.pop(future)
        self.slots.append(slot)
        with self._noting_failure(attempt):
            future.result()
            attempt.record()
            self.order.done(attempt.stage)

    @contextmanager
    def _noting_failure(self, attempt: Attempt) -> Iterator[None]:
        try:
            yield
        except (DvcException, InputError, OSError) as error:
            attempt.release()
            self.failures.append(f"{attempt.stage.addressing} failed: {explain(error)}")
