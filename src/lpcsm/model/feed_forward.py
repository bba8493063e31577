"""The block's feed-forward layer."""

import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.model.parts import matrix


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = matrix(width, hidden)
        self.down = matrix(hidden, width, zero=True)

    def forward(self, x: Tensor) -> Tensor:
        active = F.relu(self.up(x))
        return self.down(active * active)
