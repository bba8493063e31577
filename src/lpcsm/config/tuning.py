"""`tuning`: the sweeps that every variant gets wherever a setting is `tune`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lpcsm.config.base import Positive, Section, distinct

Sweep = Annotated[
    list[Positive],
    Field(min_length=1, max_length=64),
    AfterValidator(distinct),
    AfterValidator(sorted),
]


class Tuning(Section):
    lrs: Sweep
    answer_weights: Sweep
    budget_share: Annotated[Positive, Field(le=1)] = 1.0
    """Of the stage's tokens, for each value that is tried."""
