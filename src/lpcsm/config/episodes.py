"""`recall.episodes`: the identifiers that the recall stage mixes into its text."""

from lpcsm.config.base import Count, Positive, Section, Share


class Episodes(Section):
    max_identifiers: Count
    reassigned_share: Share = 0.25
    answer_weight: Positive = 10.0
    """At the start, where it gets recall going. Kept up, it would cost held-out loss..."""
    answer_weight_share: Share = 0.8
    """...so it falls to 1 over this share of the stage."""
