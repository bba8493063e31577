"""`probe`: the delayed-identifier prompts that a model is asked."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lpcsm.config.base import Count, Section, Seed, distinct
from lpcsm.config.conditions import Condition

Gap = Annotated[Count, Field(le=2**22)]
Identifiers = Annotated[Count, Field(le=1024)]


class ProbeConfig(Section):
    prompts: Annotated[Count, Field(ge=2, le=100_000)]
    gaps: Annotated[list[Gap], Field(min_length=1), AfterValidator(distinct)]
    identifiers: Annotated[list[Identifiers], Field(min_length=1), AfterValidator(distinct)] = (
        Field([1])
    )
    conditions: Annotated[list[Condition], AfterValidator(distinct)] = Field([])
    """Asked beside `standard`, with one identifier."""
    condition_gaps: Annotated[list[Gap], AfterValidator(distinct)] = Field([])
    """In place of `gaps`, for the conditions that need prompts of their own."""
    share: Annotated[Count, Field(le=100)] = 1
    """So many prompts are stated in one text, and each is asked after it. It saves reading."""
    seed: Seed = 0

    @model_validator(mode="after")
    def _whole_texts(self) -> Self:
        if self.prompts % self.share:
            raise ValueError("prompts must be a multiple of share")
        return self


class Positions(Section):
    """The openings of held-out documents on which loss is scored by position."""

    length: Annotated[Count, Field(le=2**17)]
    documents: Count
