"""Results as MLflow's curves."""

import re
from collections import defaultdict
from statistics import mean
from typing import Any

from lpcsm.results import Result, Shape, shape_of
from lpcsm.tracking.store import Point

CADENCE = Shape(["period"], ["updates", "moved"])


def points_of(result: Result) -> list[Point]:
    if result["about"]["kind"] == "train":
        return [*result["curve"], result["final"]]
    shape = shape_of(result)
    # A try that diverged has no measure.
    rows = [row for row in result["rows"] if None not in map(row.get, shape.measures)]
    return _points(rows, shape) + _points(result.get("cadence", []), CADENCE)


def _points(rows: list[dict[str, Any]], shape: Shape) -> list[Point]:
    """A curve for each measure and each value of the keys. Rows with equal keys are averaged.

    A last key of whole numbers is the step. One of other numbers is logged, against a count.
    """
    last = [row[shape.keys[-1]] for row in rows if shape.keys]
    has_axis = bool(last) and all(type(value) in (int, float) for value in last)
    is_step = has_axis and all(type(value) is int for value in last)
    curves: dict[tuple, dict[Any, list]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        labels = [row[key] for key in shape.keys]
        at = labels.pop() if has_axis else 0
        curves[tuple(labels)][at].append(row)
    names = shape.measures + shape.keys[-1:] * (has_axis and not is_step)
    return [
        {"step": at if is_step else count}
        | {_metric_name(name, *labels): float(mean(row[name] for row in same)) for name in names}
        for labels, curve in curves.items()
        for count, (at, same) in enumerate(curve.items())
    ]


def _metric_name(*parts: object) -> str:
    """MLflow allows few characters, and reads a name as a path."""
    return "/".join(re.sub(r"[^\w .-]|^\.|^$", "_", str(part)) for part in parts)[:250]
