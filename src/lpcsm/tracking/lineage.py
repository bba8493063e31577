"""What a run shows of its relatives: how its model was trained, and what that model recalls."""

from statistics import mean
from typing import Any

from lpcsm.results import Result, Results
from lpcsm.tracking.store import Point

TRAINING = ("train", "optimizer", "loss", "recall.episodes", "parameters")


class Lineage:
    def __init__(self, results: Results) -> None:
        self._trained = {_params(each)["checkpoint"]: each for each in results["train"]}
        self._probed = {_params(each)["parent"]: each for each in results["probe"]}

    def params(self, result: Result) -> dict[str, Any]:
        """The budgets of the stages before it. An evaluation has its model's training too."""
        inherited: dict[str, Any] = {}
        parent = self._parent(result)
        if parent and "checkpoint" not in _params(result):
            inherited = {key: x for key, x in _params(parent).items() if key in TRAINING}
            parent = self._parent(parent)
        while parent:
            inherited[f"stage_{parent['about']['stage']}"] = _params(parent)["train"]
            parent = self._parent(parent)
        return inherited

    def metrics(self, result: Result) -> Point:
        """For a model and its probe alike: means over the gaps, with one identifier."""
        probe = self._probed.get(_params(result).get("checkpoint"), result)
        if probe["about"]["kind"] not in ("probe", "reference_probe"):
            return {}
        rows = [x for x in probe["rows"] if (x["condition"], x["identifiers"]) == ("standard", 1)]
        if not rows:
            return {}
        return {
            "recall/exact": mean(row["exact_match"] for row in rows),
            "recall/gain": mean(row["control_ce"] - row["key_ce"] for row in rows),
        }

    def _parent(self, result: Result) -> Result | None:
        return self._trained.get(_params(result).get("parent"))


def _params(result: Result) -> dict[str, Any]:
    return result["about"]["params"]
