"""`probe`: the delayed-identifier prompts that a model is asked."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from lpcsm.config.base import Count, Section, Seed, distinct

Condition = Literal["standard", "wiped", "unseen_phrasing", "reassigned"]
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
    seed: Seed = 0


class Positions(Section):
    """The openings of held-out documents on which loss is scored by position."""

    length: Annotated[Count, Field(le=2**17)]
    documents: Count
