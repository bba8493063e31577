"""Predictive correction: predict the block's input, then refine the guess by its mismatch."""

import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.model.parts import Carried, delay, matrix


class Correction(nn.Module):
    def __init__(self, config: ModelConfig, context_width: int) -> None:
        super().__init__()
        width, self.refinements = config.width, config.refinements
        self.predict = nn.Sequential(matrix(context_width, width), nn.SiLU(), matrix(width, width))
        self.from_context = matrix(context_width, width)
        self.from_mismatch = matrix(width, width)
        self.refine = matrix(width, width)

    def forward(
        self, h: Tensor, context: Tensor, carried: Carried | None
    ) -> tuple[Tensor, Tensor, Carried]:
        """The sum of the refinements, and the first prediction's mean squared mismatch."""
        # This token's context holds `h` itself, which a predictor would only learn to copy.
        prediction, next_prediction = delay(self.predict(context), carried[0] if carried else None)
        drive = self.from_context(context)
        estimate = prediction
        for _ in range(self.refinements):
            estimate = estimate + self.refine(F.silu(drive + self.from_mismatch(h - estimate)))
        mismatch = (h.detach() - prediction).square().mean(-1)
        return estimate - prediction, mismatch, (next_prediction,)
