"""Sparse control: each token keeps a share of its correction that follows its mismatch."""

import torch
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.model.parts import Signals
from lpcsm.ops.norm import NORM_EPSILON
from lpcsm.ops.precision import widen


class SparseControl(nn.Module):
    def __init__(self, config: ModelConfig, block: int) -> None:
        super().__init__()
        self.groups, self.low, self.high = config.channel_groups, config.min_ratio, config.max_ratio
        # A tensor, so that blocks with different ratios share their compiled code.
        fixed = torch.tensor(config.fixed_ratios[block]) if config.fixed_ratios else None
        self.fixed_ratio = None if fixed is None else nn.Buffer(fixed, persistent=False)
        self.slope = nn.Parameter(torch.ones(1), requires_grad=fixed is None)
        self.bias = nn.Parameter(torch.zeros(1), requires_grad=fixed is None)

    def ratio(self, mismatch: Tensor) -> Tensor:
        if self.fixed_ratio is not None:
            return self.fixed_ratio.expand_as(mismatch)
        # Detached, or the charge on the ratio would train the predictor.
        difficulty = (mismatch.detach() + NORM_EPSILON).log()
        return self.low + (self.high - self.low) * (self.slope * difficulty + self.bias).sigmoid()

    def forward(self, correction: Tensor, mismatch: Tensor) -> tuple[Tensor, Signals]:
        """Zero all but each token's strongest channel groups. No token is compared to another."""
        ratio = self.ratio(widen(mismatch))
        groups = correction.unflatten(-1, (self.groups, -1))
        strength = torch.linalg.vector_norm(widen(groups.detach()), dim=-1)
        rank = (strength[..., None] - strength[..., None, :]).sign_().relu_().sum(-2)
        margin = ratio[..., None] * self.groups - (rank + 0.5)
        hard, soft = (margin > 0).to(margin.dtype), margin.sigmoid()
        mask = hard + (soft - soft.detach())  # Straight through: hard in value, soft in gradient.
        signals = {"sparse_ratio": ratio, "kept_share": hard.mean(-1)}
        return (groups * mask.to(groups.dtype)[..., None]).flatten(-2), signals
