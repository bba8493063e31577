"""`claims`: hypotheses of the user's own."""

from typing import Literal

from pydantic import Field

from lpcsm.config.base import Section
from lpcsm.config.grid import Name


class Hypothesis(Section):
    """That after `stage`, `measure` is lower or higher for `variant` than for `control`."""

    variant: Name
    control: Name
    stage: Literal["a", "b", "c", "recall"]
    measure: str = "val_loss"  # A column of runs.csv, or TASK.COLUMN.
    direction: Literal["lower", "higher"]
    where: dict[str, str | int | float] = Field({})  # Which of a task's rows are averaged.

    @property
    def task(self) -> str:
        return self.measure.rpartition(".")[0]
