"""Probe a model that was trained to recall at gaps that would take too long for every model."""

from lpcsm.config.probe import ProbeConfig
from lpcsm.runtime.device import explain_memory
from lpcsm.tasks import probe
from pipeline.evaluation import evaluating
from pipeline.stage import Stage


@explain_memory("Lower the `gaps` of recall.far, or leave out models with full attention")
def run(stage: Stage) -> None:
    probes = stage.param("recall.far", list[ProbeConfig])
    settings = {f"probe_{index}": each for index, each in enumerate(probes)}
    with evaluating(stage, "far", settings, ["long"]) as (model, held_out, result):
        result["rows"] = [row for each in probes for row in probe.evaluate(model, each, held_out)]
