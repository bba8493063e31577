"""Give a trained model other CMS levels, without changing what it computes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, cast

import torch

from lpcsm.errors import InputError
from lpcsm.model.feed_forward import FeedForward
from lpcsm.model.language_model import LanguageModel


@torch.no_grad()
def with_levels(model: LanguageModel, periods: Sequence[int | None]) -> LanguageModel:
    """A copy whose levels have these training periods, and have accumulated no gradient.

    An MLP is a sum over its hidden units, so one level can be cut into several side by side.
    """
    had = len(model.config.cms_periods)
    if not model.config.can_have_levels(len(periods)):
        raise InputError(
            f"the model has {had} levels, so it needs {had} periods, not {len(periods)}"
        )
    changes: dict[str, object] = {"cms_periods": periods}
    if had == 1:
        changes["cms_arrangement"] = "side_by_side"
    copy = deepcopy(model)
    copy.config = model.config.override(changes)
    for block in cast(Any, copy.blocks):
        old = block.feed_forward.levels
        with torch.random.fork_rng([]):
            block.feed_forward = FeedForward(copy.config).to(model.embedding)
        ups = torch.cat([level.up.weight for level in old], 0).tensor_split(len(periods), 0)
        downs = torch.cat([level.down.weight for level in old], 1).tensor_split(len(periods), 1)
        for index, level in enumerate(block.feed_forward.levels):
            level.up.weight.copy_(ups[index])
            level.down.weight.copy_(downs[index])
            if had > 1 and level.share is not None:
                level.share.copy_(old[index].share)
    return copy
