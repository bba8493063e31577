"""Many short runs within one stage, of which only the scores are kept."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lpcsm.config.tracking import Resume
from lpcsm.config.variants import Recipe
from lpcsm.data.batches import Batch
from lpcsm.files import read_json, write_json
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.device import explain_memory
from lpcsm.training.execution import Execution
from lpcsm.training.loop import Loop
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
from pipeline.stage import Stage


def once(stage: Stage, name: str, arm: Callable[[Path], Any]) -> Any:
    """What `arm` returns, given a folder to work in. A killed sweep goes on after the last one."""
    folder, finished = stage.scratch / name, stage.scratch / f"{name}.json"
    if not finished.exists():
        write_json(finished, arm(folder))
    shutil.rmtree(folder, ignore_errors=True)
    return read_json(finished)


@explain_memory()
def train_arm(
    stage: Stage,
    model: LanguageModel,
    recipe: Recipe,
    batches: Callable[[int], Batch],
    folder: Path,
) -> list[Execution]:
    step = Step(model, recipe.optimizer, recipe.loss, stage.runtime, recipe.budget.batch_tokens)
    every_seconds = stage.param("resume", Resume).every_seconds
    loop = Loop(step, batches, recipe.budget, Snapshots(folder, step.state), every_seconds)
    return loop.run(None).execution
