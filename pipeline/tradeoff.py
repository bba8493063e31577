"""The linear memory's trade-off between forgetting and learning, and the cadence count."""

from lpcsm.config.cms import Tradeoff
from lpcsm.config.runtime import Runtime
from lpcsm.files import write_json
from lpcsm.layout import TRADEOFF
from lpcsm.nested.cadence import count_updates
from lpcsm.nested.tradeoff import forget_and_learn
from lpcsm.runtime.device import choose_device
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    config = stage.param("cms.tradeoff", Tradeoff)
    choose_device(Runtime(device="cpu"))
    rows = [
        {"slowed_by": name, "factor": factor, "seed": seed} | forget_and_learn(period, rate, seed)
        for factor in config.periods
        for name, period, rate in (("period", factor, 1), ("rate", 1, 1 / factor))
        for seed in range(config.seeds)
    ]
    result = {
        "about": TRADEOFF.about("tradeoff", stage.fingerprint, stage.params),
        "rows": rows,
        "cadence": count_updates(config.cadence_periods, config.cadence_steps),
    }
    write_json(TRADEOFF.result("tradeoff"), result)
