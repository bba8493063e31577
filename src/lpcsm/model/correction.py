"""Predictive correction: predict the block's input, then refine the guess by its mismatch."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.linalg import multi_dot

from lpcsm.config.model import ModelConfig
from lpcsm.model.parts import Carried, matrix
from lpcsm.ops.padding import delay
from lpcsm.ops.precision import widen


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
        drive = self.from_context(context) + self.from_mismatch(h - prediction)
        total = active = F.silu(drive)
        for _ in range(self.refinements - 1):
            # A refinement shrinks the mismatch. For many tokens, its two matrices are joined first.
            matrices = (x.weight.T.to(active.dtype) for x in (self.refine, self.from_mismatch))
            drive = drive - multi_dot([active.flatten(0, 1), *matrices]).view(drive.shape)
            active = F.silu(drive)
            total = total + active
        error = h.detach() - prediction  # Or the auxiliary loss would make `h` easy to predict.
        return self.refine(total), widen(error * error).mean(-1), (next_prediction,)
