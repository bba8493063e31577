"""Test-time training: score documents piece by piece, while CMS levels learn from each piece."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.func import functional_call
from torch.linalg import matrix_norm

from lpcsm.config.adaptation import Adaptation
from lpcsm.model.predictor import Carry, Predictor
from lpcsm.ops.precision import widen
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
        model: Predictor,
        documents: int,
        adaptation: Adaptation | None = None,
        through_updates: bool = False,
    ) -> None:
        self.model, self.through_updates = model, through_updates
        self.rates = widen(model.embedding.new_zeros(documents)) + (
            adaptation.rate if adaptation else 0
        )
        self.state: Carry | None = None
        self.position = 0
        self.fast_weights = dict(_fast_weights(model, adaptation, documents)) if adaptation else {}
        # Full attention starts afresh at its trained length, where it would fail and fill memory.
        self.context = None if model.has_bounded_state else model.trained_length

    @property
    def room(self) -> int:
        """How many tokens may be scored before something is due."""
        at_once = max(1, self.model.piece_tokens // len(self.rates))
        periods = [matrix.period for matrix in self.fast_weights.values()]
        due = filter(None, [self.context, *periods, GRADIENT_SPAN * bool(periods)])
        rooms = [period - self.position % period for period in due]
        return min(rooms if periods else [*rooms, at_once])

    def score(self, tokens: Tensor, targets: Tensor) -> tuple[Any, Tensor]:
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
            if self.state and not self.through_updates:
                self.state = self.state.detach()
        if self.context and self.position % self.context == 0:
            self.state = None
        if rows is not None:
            self._keep(rows)
        self.rates = self.rates if rates is None else rates
        for matrix in self.fast_weights.values():
            if self.position % matrix.period == 0:
                matrix.step(self.rates)

    def only(self, rows: Tensor) -> Self:
        """After `advance`: a scorer that goes on with these documents, apart from this one."""
        (other := copy(self))._keep(rows)
        return other

    @torch.no_grad()
    def reread(self, tokens: Tensor) -> None:
        """Begin a window with tokens that have been scored already."""
        weights = {name: matrix.weight for name, matrix in self.fast_weights.items()}
        for piece in tokens.split(max(1, self.model.piece_tokens // len(tokens)), 1):
            with autocast(self.model.device):
                self.state = functional_call(self.model, weights, (piece, self.state)).state

    def _keep(self, rows: Tensor) -> None:
        self.state, self.rates = self.state and self.state.select(rows), self.rates[rows]
        self.fast_weights = {
            name: replace(x, weight=x.weight[rows], accumulated=x.accumulated[rows])
            for name, x in self.fast_weights.items()
        }


def level_matrices(model: Predictor) -> Iterator[tuple[str, int, Tensor]]:
    """Each matrix that test-time training may change, with its name and the index of its level."""
    for name, weight in model.named_parameters():
        _, in_level, rest = name.partition(".levels.")
        if in_level and weight.ndim == 2:
            yield name, int(rest.split(".")[0]), weight


def _fast_weights(
    model: Predictor, adaptation: Adaptation, documents: int
) -> Iterator[tuple[str, FastWeights]]:
    for name, level, weight in level_matrices(model):
        if period := adaptation.periods[level]:
            own = weight.expand(documents, -1, -1)
            yield name, FastWeights(period, weight.norm(), own, torch.zeros_like(own))
