"""Probe one model's recall; after the recall stage, also score it by position."""

from lpcsm.config.probe import Positions, ProbeConfig
from lpcsm.runtime.device import explain_memory
from lpcsm.tasks import positions, probe
from pipeline.evaluation import evaluating
from pipeline.stage import Stage


@explain_memory("Lower the probe's `gaps`, or recall.positions.length")
def run(stage: Stage) -> None:
    trained_to_recall = stage.cell.run.stage == "recall"
    settings = stage.param("recall.probe" if trained_to_recall else "probe", ProbeConfig)
    with evaluating(stage, "probe", {"probe": settings}, ["long"]) as (model, held_out, result):
        result |= {"rows": probe.evaluate(model, settings, held_out), "positions": []}
        if trained_to_recall:
            openings = stage.param("recall.positions", Positions)
            result["positions"] = positions.evaluate(model, openings, held_out)
