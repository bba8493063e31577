"""`references` and `cms.pretrained`: Hugging Face models, and what they are tested on."""

from typing import Annotated, Literal

from pydantic import Field

from lpcsm.config.base import Count, Section
from lpcsm.config.grid import Name
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.reading import Reading

Models = dict[Name, Annotated[str, Field(min_length=1)]]
"""By our name for each, its name on the Hub or its folder."""


class References(Section):
    models: Models
    probe: ProbeConfig


class PretrainedReading(Reading):
    corpus: Literal["general", "math", "long"]
    top_blocks: Count | None = None
    """The MLPs of so many last blocks get levels; by default, those of the last third."""
