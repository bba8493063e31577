"""The fast memory: a gated average of the past, updated at every token."""

import torch
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.model.parts import Carried, matrix
from lpcsm.ops.precision import widen
from lpcsm.ops.scan import gated_scan


class FastMemory(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.project = matrix(config.width, 2 * config.width)
        # Time constants from about one token to about 150.
        self.decay_bias = nn.Parameter(torch.linspace(-1, 5, config.width))

    def forward(self, h: Tensor, carried: Carried | None) -> tuple[Tensor, Carried]:
        gate, value = self.project(h).chunk(2, -1)
        start = carried[0] if carried else widen(torch.zeros_like(h[:, 0]))
        fast = gated_scan(gate + self.decay_bias, value, start)
        return fast, (fast[:, -1].clone(),)
