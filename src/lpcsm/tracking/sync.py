"""Bring MLflow into line with the result files, whatever it has missed or lost."""

from collections import defaultdict
from typing import TYPE_CHECKING

from lpcsm.processes import ProcessName
from lpcsm.results import Result, Results, describe_path
from lpcsm.tracking.points import points_of
from lpcsm.tracking.store import Point, Store, as_params

if TYPE_CHECKING:
    from mlflow.entities import Run


def sync(store: Store, results: Results) -> int:
    """Leave exactly one finished run for each result, and return how many had to be logged.

    Runs of earlier params stay, to be compared with, but are no longer tagged `current`.
    """
    stored = defaultdict(list)
    for run in store.search():
        stored[run.data.tags.get("fingerprint")].append(run)

    wanted = [(result, points_of(result)) for kind in results for result in results[kind]]
    logged = 0
    for result, points in wanted:
        runs = stored.pop(result["about"]["fingerprint"], [])
        if len(runs) == 1 and _matches(runs[0], result, points):
            _tag_current(store, runs[0], "true")
            _tag_paths(store, runs[0].info.run_id, result, runs[0].data.tags)
            continue
        run_id = store.begin(result["about"])
        store.log(run_id, points)
        store.client.set_tag(run_id, "current", "true")
        _tag_paths(store, run_id, result, {})
        store.end(run_id, "FINISHED")
        logged += 1

    stored.pop(None, None)  # Runs that are not ours.
    for run in (run for runs in stored.values() for run in runs):
        _tag_current(store, run, "false")
        if _is_abandoned(run):
            store.end(run.info.run_id, "KILLED")
    return logged


def _matches(run: "Run", result: Result, points: list[Point]) -> bool:
    last: Point = {}
    for point in sorted(points, key=lambda point: point["step"]):
        last |= point
    last.pop("step", None)
    return (
        run.info.status == "FINISHED"
        and as_params(result["about"]["params"]).items() <= run.data.params.items()
        and last.items() <= run.data.metrics.items()
    )


def _tag_current(store: Store, run: "Run", value: str) -> None:
    if run.data.tags.get("current") != value:
        store.client.set_tag(run.info.run_id, "current", value)


def _tag_paths(store: Store, run_id: str, result: Result, tags: dict[str, str]) -> None:
    if "execution" in result and tags.get("path") != (path := describe_path(result)):
        store.client.set_tag(run_id, "path", path)


def _is_abandoned(run: "Run") -> bool:
    """Others may be training against the same store, so only a dead process of this host counts."""
    tags = run.data.tags
    owner = ProcessName(
        tags.get("host", ""), int(tags.get("pid", 0)), float(tags.get("started", 0))
    )
    return run.info.status == "RUNNING" and owner.is_local and not owner.find()
