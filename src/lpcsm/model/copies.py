"""Tokens that a table offers to copy, mixed into the network's prediction as by a pointer.

This is the pointer sentinel mixture of Merity, Xiong, Bradbury and Socher (arXiv 1609.07843).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lpcsm.ops.precision import widen

ABSENT = -1e4  # The score of a place that holds no candidate.
TINY = 1e-30


class Copies(NamedTuple):
    tokens: Tensor  # [batch, length, candidates]
    scores: Tensor  # Their log weights, where the network's own prediction has weight 1.
    slopes: Tensor
    """For the first few: how far each weight follows the network's probability of its token."""

    @property
    def weighed(self) -> Tensor:
        """The tokens whose log-probabilities under the network are needed."""
        return self.tokens[..., : self.slopes.shape[-1]].long()

    def log_probs(self, logits: Tensor) -> Tensor:
        """Of the mixture, over the whole vocabulary, given the network's `logits`."""
        own = widen(logits).log_softmax(-1)
        own_share, shares = self._shares(own.gather(-1, self.weighed))
        return (
            (own_share * own.exp())
            .scatter_add(-1, self.tokens.long(), shares)
            .clamp_min(TINY)
            .log()
        )

    def losses(self, targets: Tensor, own: Tensor) -> Tensor:
        """`own` holds the network's log-probabilities of each target, and then of `weighed`."""
        own_share, shares = self._shares(own[..., 1:])
        copied = (shares * (self.tokens == targets[..., None].int())).sum(-1)
        return -(own_share[..., 0] * own[..., 0].exp() + copied).clamp_min(TINY).log()

    def _shares(self, own: Tensor) -> tuple[Tensor, Tensor]:
        first, rest = widen(self.scores).tensor_split([own.shape[-1]], -1)
        first = F.pad(first + self.slopes * own.detach(), (1, 0))
        shares = torch.cat([first, rest], -1).softmax(-1)
        return shares[..., :1], shares[..., 1:]
