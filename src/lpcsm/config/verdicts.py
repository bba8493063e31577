"""`verdicts`: the rules by which claims are judged."""

from typing import Annotated

from pydantic import Field

from lpcsm.config.base import Positive, Section
from lpcsm.config.grid import Name

BudgetRatio = Annotated[Positive, Field(ge=4)]


class Verdicts(Section):
    budget_ratio: BudgetRatio
    """Stage A is also run on a budget so many times smaller."""
    margin_share: Annotated[Positive, Field(le=1)] = 0.005
    """An effect is negligible below this share of the control's loss, or other measure."""
    margins: dict[Name, Positive] = Field({})
    """In place of that, for a claim by name, in the units of its measure."""
    unstable_rise: Positive = 0.1
    """A run is unstable if its held-out loss ever rises this share above its lowest so far."""
    compare_with: list[Annotated[str, Field(pattern=r"^\w[\w.-]*$")]] = Field([])
    """Folders of `reports/published/`, whose verdicts the report sets beside its own."""
