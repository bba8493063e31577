"""Run one of `tasks.use` on one model."""

import math
from typing import Any

import torch

from lpcsm.config.data import CORPORA
from lpcsm.errors import InputError
from lpcsm.results import RUN_KEYS, Shape
from lpcsm.runtime.device import explain_memory
from lpcsm.tasks.base import Row, load_task
from pipeline.evaluation import evaluating
from pipeline.stage import Stage


@explain_memory("Lower the task's settings")
def run(stage: Stage) -> None:
    name = stage.item["task"]
    task = load_task(name)
    settings = stage.param(f"tasks.use.{name}", task.Settings)
    with evaluating(stage, name, {"task": settings}, list(CORPORA)) as (model, held_out, result):
        torch.manual_seed(0)  # So that a task which draws at random asks every model the same.
        with torch.no_grad():
            rows = [
                _checked(row, task.shape, name) for row in task.evaluate(model, settings, held_out)
            ]
        result |= {"shape": task.shape._asdict(), "rows": rows}


def _checked(row: Row, shape: Shape, task: str) -> dict[str, Any]:
    """With plain numbers in place of tensors."""
    plain = {name: x.item() if hasattr(x, "item") else x for name, x in row.items()}
    if missing := [name for name in (*shape.keys, *shape.measures) if name not in plain]:
        raise InputError(f"the task `{task}` gave a row with no {missing[0]!r}")
    if taken := [name for name in RUN_KEYS if name in plain]:
        raise InputError(f"the task `{task}` gave a column {taken[0]!r}, which names the model")
    for name in shape.measures:
        if not (isinstance(plain[name], int | float) and math.isfinite(plain[name])):
            raise InputError(
                f"the task `{task}` gave {name} = {plain[name]!r}, not a finite number"
            )
    return plain
