"""What a call of the model gives. Whatever is large or slow is made only on demand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from lpcsm.model.copies import Copies
from lpcsm.model.parts import Signals
from lpcsm.model.state import State
from lpcsm.ops.cross_entropy import log_probs_of


@dataclass
class Output:
    hidden: Tensor  # [batch, length, width]
    embedding: Tensor  # [vocabulary, width]
    stop_logits: Tensor | None  # [batch, length]: does the document end after this token?
    signals: Signals  # Each with the blocks as its first dimension.
    state: State
    find_copies: Callable[[], Copies] | None = None

    @cached_property
    def copies(self) -> Copies | None:
        return self.find_copies() if self.find_copies else None

    @cached_property
    def logits(self) -> Tensor:
        """[batch, length, vocabulary]."""
        return logits_at(slice(None), self.hidden, self.embedding, self.copies)

    def losses(self, targets: Tensor) -> Tensor:
        """Each target's cross-entropy, without holding all logits at once."""
        own = log_probs_of(self.hidden, self.embedding, needed_tokens(targets, self.copies))
        return self.copies.losses(targets, own) if self.copies else -own[..., 0]

    @staticmethod
    def joined(pieces: "list[Output]") -> "Output":
        """The outputs of calls that followed each other, as that of one call."""
        stops = [piece.stop_logits for piece in pieces if piece.stop_logits is not None]
        copies = [piece.copies for piece in pieces if piece.copies]
        names = dict.fromkeys(name for piece in pieces for name in piece.signals)

        def find_copies() -> Copies:
            return Copies(*(torch.cat(parts, 1) for parts in zip(*copies, strict=True)))

        return replace(
            pieces[-1],
            hidden=torch.cat([piece.hidden for piece in pieces], 1),
            stop_logits=torch.cat(stops, 1) if stops else None,
            signals={
                name: torch.cat([p.signals[name] for p in pieces if name in p.signals], -1)
                for name in names
            },
            find_copies=find_copies if copies else None,
        )


def logits_at(
    positions: slice | Tensor | int, hidden: Tensor, embedding: Tensor, copies: Copies | None
) -> Tensor:
    logits = F.linear(hidden[:, positions], embedding)
    return Copies(*(x[:, positions] for x in copies)).log_probs(logits) if copies else logits


def needed_tokens(targets: Tensor, copies: Copies | None) -> Tensor:
    """Those whose log-probabilities under the network a loss needs, with the target first."""
    return torch.cat([targets[..., None], copies.weighed], -1) if copies else targets[..., None]
