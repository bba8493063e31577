"""Give a trained model other CMS levels, without changing what it computes."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import nn

from lpcsm.config.model import ModelConfig
from lpcsm.errors import InputError
from lpcsm.model.feed_forward import FeedForward


@torch.no_grad()
def cut_into_levels(
    blocks: nn.ModuleList, config: ModelConfig, periods: Sequence[int | None]
) -> ModelConfig:
    """Give `blocks` levels with these periods and no accumulated gradient; return their config.

    An MLP is a sum over its hidden units, so one level can be cut into several side by side.
    """
    had = len(config.cms_periods)
    if not config.can_have_levels(len(periods)):
        raise InputError(
            f"the model has {had} levels, so it needs {had} periods, not {len(periods)}"
        )
    changes: dict[str, object] = {"cms_periods": periods}
    if had == 1:
        changes["cms_arrangement"] = "side_by_side"
    config = config.override(changes)
    for block in cast(Any, blocks):
        old = block.feed_forward.levels
        with torch.random.fork_rng([]):
            block.feed_forward = FeedForward(config).to(old[0].up.weight)
        ups = torch.cat([level.up.weight for level in old], 0).tensor_split(len(periods), 0)
        downs = torch.cat([level.down.weight for level in old], 1).tensor_split(len(periods), 1)
        for index, level in enumerate(block.feed_forward.levels):
            level.up.weight.copy_(ups[index])
            level.down.weight.copy_(downs[index])
            if had > 1 and level.share is not None:
                level.share.copy_(old[index].share)
    return config
