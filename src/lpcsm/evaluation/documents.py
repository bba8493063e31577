"""Score whole documents of any length, in constant memory, with or without adapting to them."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice

import numpy as np
import torch

from lpcsm.config.adaptation import Adaptation
from lpcsm.errors import Diverged
from lpcsm.model.predictor import Predictor
from lpcsm.training.rate_mixture import RATES, RateMixture
from lpcsm.training.test_time import DocumentScorer, level_matrices

MAX_TOGETHER = 16  # Documents read side by side.
MIN_PIECE = 256  # Fewer are, if a call could not take so many tokens of each.
ADAPTING_BYTES = 16  # For each weight of a document's levels: it, its gradient and their sum.
ADAPTING_ROOM = 4e9  # Bytes for those of all the documents.

Scorer = DocumentScorer | RateMixture
Scored = tuple[int, np.ndarray, np.ndarray]
"""A piece of one document: the position of its first token, its tokens and their losses."""


def adapted_together(weights: int) -> int:
    """How many documents can each have so many weights of their own."""
    return max(1, min(MAX_TOGETHER, int(ADAPTING_ROOM / ADAPTING_BYTES / weights)))


def score_documents(
    model: Predictor,
    documents: Iterable[Iterable[int]],
    adaptation: Adaptation | None = None,
    finds_rate: bool = False,
) -> Iterator[Scored]:
    """Each document is read from an empty state, after the token that opens one in training.

    With `finds_rate`, each tries several learning rates in place of that of `adaptation`.
    """
    together = min(MAX_TOGETHER, model.piece_tokens // MIN_PIECE)
    together = min(together, model.rows_at_once(max(1, model.trained_length)))
    if adaptation is not None:
        model = model.with_levels([None] * len(adaptation.periods)).requires_grad_(False)
        weights = sum(matrix.numel() for _, _, matrix in level_matrices(model))
        together = min(together, adapted_together(weights * (len(RATES) if finds_rate else 1)))
    readers = (_Reader(iter(document), model.opener) for document in documents)
    while group := list(islice(readers, together)):
        if adaptation and finds_rate:
            yield from _score_together(RateMixture(model, len(group), adaptation), group)
        else:
            yield from _score_together(DocumentScorer(model, len(group), adaptation), group)


class _Reader:
    """One document's tokens, with a view of those just behind and ahead."""

    def __init__(self, tokens: Iterator[int], opener: int) -> None:
        self.tokens, self.behind, self.ahead = tokens, np.array([opener]), np.empty(0, np.int64)

    def peek(self, count: int) -> np.ndarray:
        more = np.fromiter(islice(self.tokens, max(0, count - len(self.ahead))), np.int64)
        self.ahead = np.concatenate([self.ahead, more])
        return self.ahead[:count]

    def take(self, count: int, remember: int) -> np.ndarray:
        """Up to `count` tokens, after the one before them."""
        row = np.concatenate([self.behind[-1:], piece := self.peek(count)])
        self.behind = np.concatenate([self.behind, piece])[-1 - remember :]
        self.ahead = self.ahead[count:]
        return row


def _score_together(scorer: Scorer, readers: list[_Reader]) -> Iterator[Scored]:
    model, context = scorer.model, scorer.context or 0
    while readers:
        start, room = scorer.position, scorer.room
        pieces = [reader.take(room, context) for reader in readers]
        rows = np.full((len(pieces), max(map(len, pieces))), model.end)
        if rows.shape[1] == 1:
            return
        for row, piece in zip(rows, pieces, strict=True):
            row[: len(piece)] = piece
        tokens = torch.from_numpy(rows).to(model.device)
        scores = scorer.score(tokens[:, :-1], tokens[:, 1:])[1].detach().double().cpu().numpy()
        for piece, losses in zip(pieces, scores, strict=True):
            if not np.isfinite(losses[: len(piece) - 1]).all():
                raise Diverged(
                    "the loss is not finite; if adapting, lower the learning rate, `rate`"
                )
            yield start, piece[1:], losses[: len(piece) - 1]

        going = np.array([len(reader.peek(1)) > 0 for reader in readers])
        if not going.any():
            return
        scorer.advance(None if going.all() else torch.from_numpy(going.nonzero()[0]))
        readers = list(compress(readers, going))
        if context and scorer.position % context == 0:
            is_full = np.array([len(reader.peek(context)) == context for reader in readers])
            for index in np.flatnonzero(~is_full):
                yield from _last_window(scorer.only(torch.tensor([index])), readers[index], context)
            if is_full.any() and not is_full.all():
                scorer = scorer.only(torch.from_numpy(is_full.nonzero()[0]))
            readers = list(compress(readers, is_full))


def _last_window(scorer: Scorer, reader: _Reader, context: int) -> Iterator[Scored]:
    """It is filled up with the text before it, as it is in published figures."""
    spare = context - len(reader.ahead)
    scorer.reread(torch.from_numpy(reader.behind[None, -1 - spare : -1]).to(scorer.model.device))
    return _score_together(scorer, [reader])
