"""`cms.reading`: the documents that models are scored on, with and without adapting."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lpcsm.config.base import Count, Section, Tunable, distinct
from lpcsm.config.model import Periods
from lpcsm.config.tuning import Sweep


class Reading(Section):
    length: Annotated[Count, Field(le=2**20)]
    documents: Count
    rate: Tunable
    rates: Sweep = Field([0.0001, 0.0004, 0.002, 0.008, 0.03, 0.1])
    """What `rate: tune` tries for each arm, beside not adapting."""
    development_documents: Count = 4
    periods: Annotated[list[Periods], Field(min_length=1, max_length=16), AfterValidator(distinct)]
    """An arm for each entry, with as many levels as it has periods."""
