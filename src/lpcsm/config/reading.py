"""`cms.reading`: the documents that models are scored on, with and without adapting."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lpcsm.config.base import Count, Positive, Section, distinct
from lpcsm.config.model import Periods


class Reading(Section):
    length: Annotated[Count, Field(le=2**20)]
    documents: Count
    rate: Positive
    periods: Annotated[list[Periods], Field(min_length=1, max_length=16), AfterValidator(distinct)]
    """An arm for each entry, with as many levels as it has periods."""
