"""Count how often CMS levels really change under the training step."""

from typing import Any, cast

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from lpcsm.config.model import ModelConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import LossWeights, OptimizerConfig
from lpcsm.data.batches import TextBatches
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.mixers import attention  # noqa: F401 (so that the stage depends on its code)
from lpcsm.training.step import Step

VOCABULARY, LENGTH, LR = 16, 8, 0.01


def count_updates(periods: list[int], steps: int) -> list[dict[str, float]]:
    """For a tiny model with a level for each of `periods`, which here count steps."""
    config = ModelConfig(
        width=16,
        blocks=1,
        heads=1,
        feed_forward=8 * len(periods),
        window=None,
        slow_memory="none",
        mhc=False,
        cms_periods=tuple(LENGTH * period for period in periods),
    )
    torch.manual_seed(0)
    model = LanguageModel(config, VOCABULARY)
    step = Step(model, OptimizerConfig(), LossWeights(), Runtime(), LENGTH)
    batches = TextBatches(np.arange(steps * LENGTH + 1) % VOCABULARY, 1, LENGTH, [0])
    levels = cast(Any, model.blocks[0]).feed_forward.levels

    def weights() -> torch.Tensor:
        return torch.stack([parameters_to_vector(level.parameters()) for level in levels]).detach()

    history = [weights()]
    for index in range(steps):
        step(batches(index), LR)
        history.append(weights())
    updates = torch.stack(history).diff(dim=0).ne(0).any(-1).sum(0).tolist()
    moved = (history[-1] - history[0]).norm(dim=-1).tolist()
    return [
        {"period": period, "steps": steps, "updates": count, "moved": distance}
        for period, count, distance in zip(periods, updates, moved, strict=True)
    ]
