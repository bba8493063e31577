"""How a table weighs what it has found."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.ops.precision import widen


class Scorer(nn.Module):
    """A small MLP that scores each of a token's `slots` from its features and the hidden state."""

    def __init__(
        self, width: int, slots: int, features: int, size: int, start: list[float]
    ) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.randn(size, width) * width**-0.5)
        self.features = nn.Parameter(torch.randn(size, features) * features**-0.5)
        self.slots = nn.Parameter(torch.zeros(slots, size))
        self.output = nn.Parameter(torch.zeros(len(start), size))
        self.bias = nn.Parameter(torch.tensor(start))

    def forward(self, hidden: Tensor, features: Tensor) -> Tensor:
        """From [batch, length, slots, features] to [batch, length, slots, outputs]."""
        x = F.linear(features.to(self.features.dtype), self.features)
        x = x + (F.linear(hidden, self.query)[:, :, None] + self.slots.to(x.dtype))
        return widen(F.linear(x.relu(), self.output)) + self.bias
