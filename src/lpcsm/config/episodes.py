"""`recall.episodes`: the identifiers that the recall stage mixes into its text."""

from pydantic import Field

from lpcsm.config.base import Count, NonNegative, Positive, Section, Share


class Episodes(Section):
    max_identifiers: Count
    reassigned_share: Share = 0.25
    answer_weight: Positive = 4.0
    head_start: NonNegative = 0.0
    """Added to that weight at first, and gone a fifth of the way in."""
    answer_weight_by_variant: dict[str, Positive] = Field({})
    """For a variant that does not start to recall at the usual weight."""
