"""Test-time training: how CMS levels learn from the document that is being scored."""

from lpcsm.config.base import Positive, Section
from lpcsm.config.model import Periods


class Adaptation(Section):
    periods: Periods
    """A level whose period is None never updates."""
    rate: Positive = 0.03
    """The learning rate: a step's Frobenius norm, as a share of its matrix's."""
