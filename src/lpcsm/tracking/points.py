"""Each kind of result as MLflow's curves."""

from collections import Counter, defaultdict
from statistics import mean

from lpcsm.results import Result
from lpcsm.tracking.store import Point


def _training(result: Result) -> list[Point]:
    return [*result["curve"], result["final"]]


def _point(row: Result, step: int, series: str, *measures: str) -> Point:
    return {"step": step} | {f"{name}/{series}": row[name] for name in measures}


def _probe(result: Result) -> list[Point]:
    """The gap is the step."""
    measures = ("key_ce", "control_ce", "exact_match")
    return [
        _point(row, row["gap"], f"{row['condition']}/{row['identifiers']}", *measures)
        for row in result["rows"]
    ]


def _continual(result: Result) -> list[Point]:
    """The step counts an arm's rates, from the lowest."""
    seen: Counter[str] = Counter()
    points = []
    for row in result["rows"]:
        points.append(_point(row, seen[row["arm"]], row["arm"], "lr", "general_loss", "math_loss"))
        seen[row["arm"]] += 1
    return points


def _adapt(result: Result) -> list[Point]:
    """The position is the step."""
    return [_point(row, row["position"], row["periods"], "loss") for row in result["rows"]]


def _tradeoff(result: Result) -> list[Point]:
    """The period is the step, and values are means over seeds."""
    seeds = defaultdict(list)
    for row in result["rows"]:
        seeds[row["factor"], row["slowed_by"]].append(row)
    means = [
        {"step": factor, f"{name}/{slowed_by}": mean(row[name] for row in rows)}
        for (factor, slowed_by), rows in seeds.items()
        for name in ("forgetting", "second_error")
    ]
    cadence = result["cadence"]
    return means + [_point(row, row["period"], "cadence", "updates", "moved") for row in cadence]


POINTS = {
    "train": _training,
    "probe": _probe,
    "continual": _continual,
    "adapt": _adapt,
    "tradeoff": _tradeoff,
}
