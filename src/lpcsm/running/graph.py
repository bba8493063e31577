"""The study's stages, as DVC sees them."""

import logging
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.dependency import param
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.utils.serialize import load_path
from networkx import descendants
from scmrepo.exceptions import SCMError

from lpcsm.cells import Cell
from lpcsm.errors import InputError
from lpcsm.files import read_json
from lpcsm.layout import BASE, tuned_file

PAPER_STAGES = re.compile(r"(train|probe)_[abc](_|$)")


@contextmanager
def open_repo() -> Iterator[Repo]:
    """In `repo.index.graph`, each stage points at those that it needs."""
    logging.getLogger("dvc").setLevel(logging.WARNING)
    # DVC parses the params anew, several times, for each stage.
    param.load_path = lambda path, fs: _parse_once(path, fs, Path(path).read_bytes())
    try:
        with Repo(_wait_for_lock=True) as repo:
            yield repo
    except (DvcException, SCMError) as error:
        raise InputError(explain(error)) from None
    finally:
        param.load_path = load_path


@lru_cache(maxsize=8)
def _parse_once(path: str, fs: Any, content: bytes) -> Any:
    return load_path(path, fs)


def explain(error: BaseException) -> str:
    """DVC often keeps the useful part in an error's cause."""
    cause = error.__cause__
    return f"{error}: {explain(cause)}" if cause and str(cause) else str(error)


def pipeline_command(stage: Any) -> list[str]:
    """What follows `python -m pipeline` in a stage's command; nothing for any other stage."""
    found = re.fullmatch(r"python -m pipeline ([\w ]+)", str(stage.cmd))
    return found[1].split() if found and stage.wdir == stage.repo.root_dir else []


def cell_of(stage: Any) -> Cell | None:
    name, *values = pipeline_command(stage) or [""]
    return Cell(name, tuple(values)) if name else None


def is_stale(stage: Any) -> bool:
    """As `stage.changed()`, without its claims on files, which take it most of its time."""
    if stage.frozen:
        return False
    if stage.always_changed or stage.is_callback or stage.changed_stage():
        return True
    return any(each.status() for each in (*stage.deps, *stage.outs))


def with_needs(graph: Any, stages: Iterable[Any]) -> set[Any]:
    return {each for stage in stages for each in (stage, *descendants(graph, stage))}


def papers_own(graph: Any) -> set[Any]:
    """The stages of the paper's experiments: `full` and its ablations, and what they need."""

    def is_papers(stage: Any) -> bool:
        cell = cell_of(stage)
        if cell is None or not PAPER_STAGES.match(cell.stage):
            return False
        return cell.variant == BASE or cell.variant.startswith("no_")

    return with_needs(graph, filter(is_papers, graph))


def _is_constant(stage: Any) -> bool:
    """Whether its output will stay the same, so that nothing reruns on its account.

    If a sweep that was off is switched on, the params of the stages after it have changed too.
    """
    if (cell := cell_of(stage)) and cell.kind == "tune":
        file = tuned_file(cell.run.route, cell.variant)
        return file.exists() and not read_json(file)
    return stage.name == "budgets"


def stages_to_run(repo: Repo) -> list[Any]:
    """Those that are stale, or follow one that is. It runs `check`, which notices many changes."""
    graph, stale = repo.index.graph, set()
    for stage in TopologicalSorter({s: list(graph.successors(s)) for s in graph}).static_order():
        if pipeline_command(stage) == ["check"]:
            if subprocess.run(stage.cmd.split()).returncode:
                raise SystemExit(1)
        elif stage.cmd and not stage.always_changed:
            causes = [need for need in graph.successors(stage) if not _is_constant(need)]
            if any(need in stale for need in causes) or is_stale(stage):
                stale.add(stage)
    return [stage for stage in repo.index.stages if stage in stale]
