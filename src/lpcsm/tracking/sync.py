"""Bring MLflow into line with the result files, whatever it has missed or lost."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from lpcsm.layout import FINETUNE
from lpcsm.processes import ProcessName
from lpcsm.results import Result, Results, describe_path
from lpcsm.tracking.lineage import Lineage
from lpcsm.tracking.points import points_of
from lpcsm.tracking.store import Point, Store, as_params

if TYPE_CHECKING:
    from mlflow.entities import Run

Tags = dict[str, str | None]  # None for a tag that a run should not have.

# Params that follow from others, or that say where a run took place.
DERIVED = ("device", "fast_paths", "runtime.", "parameters", "corpus.", "verdict.", "tuned.")


class Shown(NamedTuple):
    run: "Run"
    params: dict[str, str]
    tags: Tags


def sync(store: Store, results: Results, origin: dict[str, str]) -> int:
    """Leave exactly one finished run for each result, and return how many had to be logged.

    Runs of earlier params stay, to be compared with, but are no longer tagged `current`. They are
    `recent` until the commit or the preset of `origin` changes.
    """
    stored = defaultdict(list)
    for run in store.search():
        stored[run.data.tags.get("fingerprint")].append(run)
    stored.pop(None, None)  # Runs that are not ours.

    lineage, shown, logged = Lineage(results), [], 0
    for result in (result for kind in results for result in results[kind]):
        runs, points = stored.pop(result["about"]["fingerprint"], []), points_of(result)
        if len(runs) != 1 or not _matches(runs[0], result, points):
            store.log(run_id := store.begin(result["about"]), points)
            store.end(run_id, "FINISHED")
            runs, logged = [store.client.get_run(run_id)], logged + 1
        tags: Tags = {"current": "true", "recent": "true", "replaced_at": None}
        tags |= {"path": describe_path(result)} if "execution" in result else {}
        shown.append(Shown(runs[0], _add_relatives(store, runs[0], result, lineage), tags))

    for run in (run for runs in stored.values() for run in runs):
        if _is_abandoned(run):
            store.end(run.info.run_id, "KILLED")
        if run.data.tags.get("stage") != FINETUNE:
            shown.append(Shown(run, run.data.params, _replaced(run, origin)))
    _tell_apart([each for each in shown if each.tags["recent"] == "true"])
    for run, _, tags in shown:
        store.retag(run, {"differs": None} | tags)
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


def _add_relatives(store: Store, run: "Run", result: Result, lineage: Lineage) -> dict[str, str]:
    """Return all the params that the run then has."""
    inherited = as_params(lineage.params(result))
    if lacking := {key: x for key, x in inherited.items() if key not in run.data.params}:
        store.log_params(run.info.run_id, lacking)
    if not (recall := lineage.metrics(result)).items() <= run.data.metrics.items():
        store.log(run.info.run_id, [recall | {"step": 0}])
    return inherited | run.data.params


def _replaced(run: "Run", origin: dict[str, str]) -> Tags:
    tags, commit = run.data.tags, origin.get("commit", "none")
    replaced_at = tags.get("replaced_at", commit)
    is_recent = (replaced_at, tags.get("preset")) == (commit, origin.get("preset"))
    return {"current": "false", "recent": str(is_recent).lower(), "replaced_at": replaced_at}


def _tell_apart(recent: list[Shown]) -> None:
    """Put runs that share a name first, and tag them with the params in which they differ."""
    namesakes = defaultdict(list)
    for each in recent:
        namesakes[each.run.info.run_name].append(each)
    for name, same in namesakes.items():
        if len(same) == 1:
            same[0].tags["order"] = f"2 {name}"
            continue
        keys = sorted({key for each in same for key in each.params})
        differing = [key for key in keys if len({each.params.get(key) for each in same}) > 1]
        differing = [key for key in differing if not key.startswith(DERIVED)] or differing
        for each in same:
            values = ", ".join(f"{key}={each.params.get(key)}" for key in differing)
            inputs = f"code or inputs {each.run.data.tags['fingerprint'][:7]}"
            each.tags.update(order=f"1 {name}", differs=values[:1000] or inputs)


def _is_abandoned(run: "Run") -> bool:
    """Others may be training against the same store, so only a dead process of this host counts."""
    tags = run.data.tags
    owner = ProcessName(
        tags.get("host", ""), int(tags.get("pid", 0)), float(tags.get("started", 0))
    )
    return run.info.status == "RUNNING" and owner.is_local and not owner.find()
