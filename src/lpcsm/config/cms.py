"""`cms`: the experiments on the Continuum Memory System."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lpcsm.config.base import Count, Section, Share, distinct
from lpcsm.config.tuning import Sweep

PeriodList = Annotated[list[Count], Field(min_length=2, max_length=16), AfterValidator(distinct)]


class Tradeoff(Section):
    seeds: Annotated[Count, Field(le=1000)]
    periods: PeriodList
    cadence_periods: PeriodList
    cadence_steps: Annotated[Count, Field(le=10_000)]


class Continual(Section):
    periods: PeriodList
    lr_scales: Sweep
    replay_share: Share
    held_out_tokens: Count
