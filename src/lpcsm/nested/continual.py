"""The arms of the continual stage: one checkpoint goes on to new text under many periods."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from lpcsm.config.cms import Continual
from lpcsm.data.batches import Batch, TextBatches
from lpcsm.model.feed_forward import Level
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.splitting import with_levels


class Arm(NamedTuple):
    kind: str  # single, cms or replay.
    periods: tuple[int, ...]
    lr: float

    @property
    def name(self) -> str:
        return f"single_{self.periods[0]}" if self.kind == "single" else self.kind


def list_arms(config: Continual, lr: float) -> list[Arm]:
    """Every arm has the same levels, so that periods are all that differ."""
    count = len(config.periods)
    kinds = [("single", (period,) * count) for period in config.periods]
    kinds += [("cms", tuple(config.periods)), ("replay", (min(config.periods),) * count)]
    return [Arm(*kind, lr * scale) for kind, scale in product(kinds, sorted(config.lr_scales))]


def arm_model(parent: LanguageModel, arm: Arm) -> LanguageModel:
    """Only its levels can learn: the rest, stepped at every batch, would hide their periods."""
    model = with_levels(parent, arm.periods).requires_grad_(False)
    for module in model.modules():
        if isinstance(module, Level):
            module.requires_grad_(True)
    return model


def with_replay(new: TextBatches, old: TextBatches, share: float) -> Callable[[int], Batch]:
    """`share` of the rows, evenly spread, are old text in place of new."""

    def batches(step: int) -> Batch:
        due = np.floor(share * (step * new.rows + np.arange(new.rows + 1)) + 0.5)
        replayed, batch = np.diff(due) > 0, new(step)
        batch.tokens[replayed] = old(step).tokens[replayed]
        return batch

    return batches
