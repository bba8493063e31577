"""`tracking` and `resume`: how runs are watched and kept safe. Neither changes a result."""

from typing import Annotated

from pydantic import Field

from lpcsm.config.base import NonNegative, Section


class Tracking(Section):
    live: bool = True
    experiment: Annotated[str, Field(min_length=1, max_length=200)] = "lpcsm"


class Resume(Section):
    every_seconds: NonNegative = 60
