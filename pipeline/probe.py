"""Probe one model's recall; after stage C, also score it by position."""

from lpcsm.config.probe import Positions, ProbeConfig
from lpcsm.runtime.device import explain_memory
from lpcsm.tasks import positions, probe
from pipeline.evaluation import evaluating
from pipeline.stage import Stage


@explain_memory("Lower the probe's `gaps`, or recall.positions.length")
def run(stage: Stage) -> None:
    after = stage.cell.run.stage
    settings = stage.param("recall.probe" if after == "recall" else "probe", ProbeConfig)
    with evaluating(stage, "probe", {"probe": settings}, ["long"]) as (model, held_out, result):
        result |= {"rows": probe.evaluate(model, settings, held_out), "positions": []}
        if after == "c":
            openings = stage.param("recall.positions", Positions)
            result["positions"] = positions.evaluate(model, openings, held_out)
