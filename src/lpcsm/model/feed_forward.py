"""The block's feed-forward layer, as a Continuum Memory System. With one level it is an MLP."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.model.parts import matrix
from lpcsm.ops.norm import rms_norm


class Level(nn.Module):
    """An MLP that training steps once in `period` tokens or, if that is None, at every batch."""

    def __init__(self, width: int, hidden: int, period: int | None, weighted: bool) -> None:
        super().__init__()
        self.period = period
        self.up = matrix(width, hidden)
        self.down = matrix(hidden, width, zero=True)
        self.share = nn.Parameter(torch.ones(1)) if weighted else None
        if period is not None:
            # The accumulated gradient, its tokens and their learning rates. They are buffers, under
            # the names that checkpoints have, so that the next stage goes on from there.
            self.gathered = nn.Buffer(torch.zeros(sum(p.numel() for p in self.parameters())))
            self.gathered_tokens = nn.Buffer(torch.tensor(0))
            self.gathered_rate = nn.Buffer(torch.tensor(0.0))

    def forward(self, h: Tensor) -> Tensor:
        # Not `self.up(h)`: in test-time training, each row of the batch has matrices of its own.
        active = F.relu(h @ self.up.weight.mT)
        output = (active * active) @ self.down.weight.mT
        return output if self.share is None else self.share.to(output.dtype) * output


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        periods, self.chained = config.cms_periods, config.cms_arrangement == "chained"
        # The levels share the hidden units of one MLP, and so have its parameters.
        sizes = [len(x) for x in torch.empty(config.feed_forward).tensor_split(len(periods))]
        self.levels = nn.ModuleList(
            Level(config.width, hidden, period, config.weighs_levels)
            for hidden, period in zip(sizes, periods, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        """What the levels add to the residual `x`. Chained, each reads it as updated."""
        h = rms_norm(x)
        first, *rest = self.levels
        added = first(h)
        for level in rest:
            added = added + level(rms_norm(x + added) if self.chained else h)
        return added
