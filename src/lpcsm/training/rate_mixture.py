"""Test-time training with no learning rate given: each document finds its own.

The best rate spans three orders of magnitude over models, and depends on the text too. So several
are tried side by side, and each token is predicted by their Bayesian mixture, in which a rate
weighs by how well it has predicted the document so far. Half of the first weight is on not
adapting, so no document's total loss can be more than ln 2 above that of not adapting.
"""

import math
from copy import copy
from typing import Self

import torch
from torch import Tensor

from lpcsm.config.adaptation import Adaptation
from lpcsm.model.predictor import Predictor
from lpcsm.training.test_time import DocumentScorer

RATES = (0.00005, 0.0002, 0.001, 0.005, 0.02, 0.08)
# After so many steps and tokens, only each document's best rate goes on beside not adapting.
TRIAL_STEPS, TRIAL_TOKENS = 4, 2048


class RateMixture:
    """It is used as a `DocumentScorer` is."""

    def __init__(self, model: Predictor, documents: int, adaptation: Adaptation) -> None:
        self.model, self._plain = model, DocumentScorer(model, documents)
        self._adapting = DocumentScorer(model, documents, adaptation)
        self.context = self._plain.context
        shortest = min(filter(None, adaptation.periods), default=0)
        self._trial_ends, self._has_begun = max(TRIAL_STEPS * shortest, TRIAL_TOKENS), False
        # [documents, 1 + rates]. Until something is learned, one row stands for all the rates.
        self._log_weights = torch.zeros(documents, 2, dtype=torch.float64, device=model.device)

    @property
    def position(self) -> int:
        return self._adapting.position

    @property
    def room(self) -> int:
        return self._adapting.room

    def score(self, tokens: Tensor, targets: Tensor) -> tuple[None, Tensor]:
        tried = self._log_weights.shape[1] - 1
        _, plain = self._plain.score(tokens, targets)
        _, adapted = self._adapting.score(
            *(x.repeat_interleave(tried, 0) for x in (tokens, targets))
        )
        losses = torch.cat([plain[:, None], adapted.detach().unflatten(0, (-1, tried))], 1)
        before = self._log_weights[..., None]
        after = before - losses.double().nan_to_num(math.inf, math.inf).cumsum(-1)
        self._log_weights = after[..., -1]
        return None, -torch.cat([before, after], -1).logsumexp(1).diff()

    def advance(self, rows: Tensor | None = None) -> None:
        self._plain.advance(rows)
        documents, device = len(self._log_weights), self.model.device
        kept = torch.arange(documents, device=device) if rows is None else rows.to(device)
        plain, adapted = self._log_weights[kept].tensor_split([1], 1)
        own = torch.arange(len(self._adapting.rates), device=device).view(documents, -1)[kept]
        rates = None
        if not self._has_begun:
            self._has_begun, count = True, len(RATES)
            own, adapted = own.expand(-1, count), adapted.expand(-1, count) - math.log(count)
            rates = self._adapting.rates.new_tensor(RATES).repeat(len(kept))
        elif self.position >= self._trial_ends:
            own = own.gather(1, adapted.argmax(1, keepdim=True))
            adapted = adapted.logsumexp(1, keepdim=True)
        is_same = rates is None and own.numel() == len(self._adapting.rates)
        self._adapting.advance(None if is_same else own.flatten(), rates)
        self._log_weights = torch.cat([plain, adapted], 1)

    def only(self, rows: Tensor) -> Self:
        other, own = copy(self), torch.arange(len(self._adapting.rates))
        other._plain, other._log_weights = self._plain.only(rows), self._log_weights[rows]
        other._adapting = self._adapting.only(own.view(len(self._log_weights), -1)[rows].flatten())
        return other

    def reread(self, tokens: Tensor) -> None:
        self._plain.reread(tokens)
        self._adapting.reread(tokens.repeat_interleave(self._log_weights.shape[1] - 1, 0))
