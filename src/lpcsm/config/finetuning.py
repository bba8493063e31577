"""The settings of `lpcsm finetune`. Those that are None follow from the model."""

from typing import Annotated

from pydantic import Field

from lpcsm.config.base import Count, Positive, Section, Seed


class Finetuning(Section):
    tokens: Annotated[Count, Field(le=10**12)]
    lr: Positive | None
    length: Count | None
    batch_tokens: Count | None
    held_out_share: Annotated[Positive, Field(le=0.5)]
    seed: Seed
