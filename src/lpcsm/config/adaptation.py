"""How CMS levels learn from a document while the model reads it."""

from lpcsm.config.base import Positive, Section
from lpcsm.config.model import Periods


class Adaptation(Section):
    periods: Periods
    """A level whose period is None never updates."""
    rate: Positive = 0.03
    """The length of a step, as a share of the length of the matrix that takes it."""
