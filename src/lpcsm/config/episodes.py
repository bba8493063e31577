"""`recall.episodes`: the identifiers that the recall stage mixes into its text."""

from pydantic import Field

from lpcsm.config.base import Count, NonNegative, Section, Share, Tunable


class Episodes(Section):
    max_identifiers: Count
    reassigned_share: Share = 0.25
    distractor_share: Share = 0.3
    """Of episodes, for each of: a stray value, and repeated text before the question."""
    answer_weight: Tunable = 4.0
    head_start: NonNegative = 0.0
    """Added to that weight at first, and gone a fifth of the way in."""
    answer_weight_by_variant: dict[str, Tunable] = Field({})

    def answer_weight_of(self, variant: str) -> float | str:
        return self.answer_weight_by_variant.get(variant, self.answer_weight)
