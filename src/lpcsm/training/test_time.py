"""Test-time training: score documents piece by piece, while CMS levels learn from each piece."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import functional_call
from torch.linalg import matrix_norm

from lpcsm.config.adaptation import Adaptation
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.output import Output
from lpcsm.model.state import State
from lpcsm.ops.precision import widen
from lpcsm.runtime.device import PIECE_TOKENS
from lpcsm.runtime.fast_paths import autocast

GRADIENT_SPAN = 512  # No gradient reaches farther back, which bounds memory at any period.


@dataclass
class FastWeights:
    """One matrix of a level, as each document has changed it."""

    period: int
    first_norm: Tensor
    weight: Tensor  # [documents, outputs, inputs]
    accumulated: Tensor

    def step(self, rates: Tensor) -> None:
        norm = matrix_norm(self.accumulated, keepdim=True).clamp_min(1e-12)
        size = rates[:, None, None] * self.first_norm
        self.weight = self.weight - self.accumulated * (size / norm)
        self.accumulated = torch.zeros_like(self.weight)


class DocumentScorer:
    """Each row is a document of its own. The model's weights are never changed.

    Call `score` on up to `room` tokens, then `advance`, and so on. With `through_updates`, the
    losses can be differentiated by the starting weights through everything that was learned.
    """

    def __init__(
        self,
        model: LanguageModel,
        documents: int,
        adaptation: Adaptation | None = None,
        through_updates: bool = False,
    ) -> None:
        self.model, self.through_updates = model, through_updates
        self.rates = widen(model.embedding.new_zeros(documents)) + (
            adaptation.rate if adaptation else 0
        )
        self.state, self.position = State(), 0
        self.fast_weights = dict(_fast_weights(model, adaptation, documents)) if adaptation else {}
        # Full attention starts afresh at its trained length, where it would fail and fill memory.
        self.context = None if model.has_bounded_state else model.trained_length

    @property
    def room(self) -> int:
        """How many tokens may be scored before something is due."""
        at_once = max(1, PIECE_TOKENS[self.model.device.type] // len(self.rates))
        periods = [matrix.period for matrix in self.fast_weights.values()]
        due = filter(None, [self.context, *periods, GRADIENT_SPAN * bool(periods)])
        rooms = [period - self.position % period for period in due]
        return min(rooms if periods else [*rooms, at_once])

    def score(self, tokens: Tensor, targets: Tensor) -> tuple[Output, Tensor]:
        """The model's output and each target's loss, before anything is learned from them."""
        with torch.set_grad_enabled(bool(self.fast_weights) or self.through_updates):
            # New tensors, so that a gradient by them covers this piece alone.
            self._weights = {
                name: x.weight.view_as(x.weight)
                if self.through_updates
                else x.weight.detach().requires_grad_()
                for name, x in self.fast_weights.items()
            }
            with autocast(self.model.device):
                output = functional_call(self.model, self._weights, (tokens, self.state))
                losses = output.losses(targets)
            self._loss = losses.sum()
        self.state, self.position = output.state, self.position + tokens.shape[1]
        return output, losses

    def advance(self, rows: Tensor | None = None, rates: Tensor | None = None) -> None:
        """Learn from the piece just scored, and go on with all documents or those in `rows`.

        Rows may repeat. `rates` gives each a new learning rate, from this piece on.
        """
        if self.fast_weights:
            weights = list(self._weights.values())
            gradients = torch.autograd.grad(self._loss, weights, create_graph=self.through_updates)
            for matrix, gradient in zip(self.fast_weights.values(), gradients, strict=True):
                matrix.accumulated = matrix.accumulated + gradient
            if not self.through_updates:
                self.state = self.state.detach()
        if self.context and self.position % self.context == 0:
            self.state = State()
        if rows is not None:
            self.state, self.rates = self.state.select(rows), self.rates[rows]
            for matrix in self.fast_weights.values():
                matrix.weight, matrix.accumulated = matrix.weight[rows], matrix.accumulated[rows]
        self.rates = self.rates if rates is None else rates
        for matrix in self.fast_weights.values():
            if self.position % matrix.period == 0:
                matrix.step(self.rates)


def _fast_weights(
    model: LanguageModel, adaptation: Adaptation, documents: int
) -> Iterator[tuple[str, FastWeights]]:
    for name, weight in model.named_parameters():
        _, in_level, rest = name.partition(".levels.")
        period = adaptation.periods[int(rest.split(".")[0])] if in_level else None
        if period and weight.ndim == 2:
            own = weight.expand(documents, -1, -1)
            yield name, FastWeights(period, weight.norm(), own, torch.zeros_like(own))
