"""Choose a variant's settings on development text, wherever the params say `tune`."""

import sys
from collections.abc import Callable

from lpcsm.config.base import TUNE
from lpcsm.config.tuning import Tuning
from lpcsm.errors import InputError
from lpcsm.files import write_json
from lpcsm.layout import tuned_file
from lpcsm.training.tuning import Settings, edge_warning, search
from pipeline.stage import Stage

Score = Callable[[Stage, Settings], float | None]
"""The development loss after training with some settings; None if that diverged."""


def _text_score(stage: Stage, settings: Settings) -> float | None:
    from pipeline.trials import Trial  # Imported late: with nothing to tune, torch is not needed.

    trial = Trial(stage, settings)
    return trial.score(trial.text, trial.text_loss)


def run(stage: Stage, score: Score = _text_score, **others: float | str) -> None:
    """`others` are the stage's further settings, as the params state them."""
    this, tuning = stage.cell.run, stage.param("tuning", Tuning)
    stated = others | {"lr": stage.recipe(this.route).budget.lr}
    offered = {"answer_weight": tuning.answer_weights, "lr": tuning.lrs}
    sweeps = {name: offered[name] for name, value in stated.items() if value == TUNE}
    fixed = {name: float(value) for name, value in stated.items() if name not in sweeps}
    try:
        chosen, rows = search(sweeps, lambda settings: score(stage, fixed | settings))
    except InputError as error:
        raise InputError(f"tuning {this.variant} for stage {this.stage}: {error}") from None
    for name, value in chosen.items():
        print(f"{this.stage}/{this.variant}: the best {name} is {value:g}")
        if warning := edge_warning(name, value, sweeps[name]):
            print(f"warning: {this.stage}/{this.variant}: {warning}", file=sys.stderr)
    write_json(tuned_file(this.route, this.variant), chosen)
    about = this.about("tune", stage.fingerprint, stage.params | {"chosen": chosen})
    write_json(this.result("tune"), {"about": about, "rows": rows} if rows else {})
