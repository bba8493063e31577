"""The arms of the continual stage: one checkpoint goes on to new text under many periods."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from lpcsm.config.cms import Continual
from lpcsm.data.batches import Batch, TextBatches
from lpcsm.model.feed_forward import Level
from lpcsm.model.language_model import LanguageModel


class Arm(NamedTuple):
    kind: str  # single, cms or replay.
    periods: tuple[int, ...]
    lr: float

    @property
    def name(self) -> str:
        return f"single_{self.periods[0]}" if self.kind == "single" else self.kind


def list_arms(config: Continual, lr: float) -> list[Arm]:
    """Every arm has the same levels, so that periods are all that differ.

    Each kind gets as many tries. Where single periods try each period at a learning rate, the
    other kinds try as many rates, evenly spread over a factor of three around it.
    """
    count = len(config.periods)
    single = [("single", (period,) * count) for period in config.periods]
    others = [("cms", tuple(config.periods))]
    others += [("replay", (min(config.periods),) * count)] * (config.replay_share > 0)
    spread = [3 ** ((index - (count - 1) / 2) / count) for index in range(count)]
    finer = sorted(scale * factor for scale, factor in product(config.lr_scales, spread))
    tries = [*product(single, config.lr_scales), *product(others, finer)]
    return [Arm(*kind, float(f"{lr * scale:.4g}")) for kind, scale in tries]


def arm_model(parent: LanguageModel, arm: Arm) -> LanguageModel:
    """Only its levels can learn: the rest, stepped at every batch, would hide their periods."""
    model = parent.with_levels(arm.periods).requires_grad_(False)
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
