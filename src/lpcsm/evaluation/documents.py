"""Score whole documents of any length, in constant memory, with or without adapting to them."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice

import numpy as np
import torch

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.model import ModelConfig
from lpcsm.data.tokenizer import END
from lpcsm.errors import Diverged
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.splitting import with_levels
from lpcsm.training.rate_mixture import RATES, RateMixture
from lpcsm.training.test_time import DocumentScorer

MAX_TOGETHER = 16  # Documents read side by side.
ADAPTING_BYTES = 16  # For each weight of a document's levels: it, its gradient and their sum.
ADAPTING_ROOM = 4e9  # Bytes for those of all the documents.

Scored = tuple[int, np.ndarray, np.ndarray]
"""A piece of one document: the position of its first token, its tokens and their losses."""


def adapting_bytes(config: ModelConfig) -> int:
    return ADAPTING_BYTES * 2 * config.blocks * config.width * config.feed_forward


def adapted_together(config: ModelConfig, rates: int = 1) -> int:
    return max(1, min(MAX_TOGETHER, int(ADAPTING_ROOM / adapting_bytes(config) / rates)))


def score_documents(
    model: LanguageModel,
    documents: Iterable[Iterable[int]],
    adaptation: Adaptation | None = None,
    finds_rate: bool = False,
) -> Iterator[Scored]:
    """Each document is read from an empty state, after the end token as in training.

    With `finds_rate`, each tries several learning rates in place of that of `adaptation`.
    """
    together = MAX_TOGETHER
    if adaptation is not None:
        model = with_levels(model, [None] * len(adaptation.periods)).requires_grad_(False)
        together = adapted_together(model.config, len(RATES) if finds_rate else 1)
    streams = map(iter, documents)
    while group := list(islice(streams, together)):
        if adaptation and finds_rate:
            yield from _score_together(RateMixture(model, len(group), adaptation), group)
        else:
            yield from _score_together(DocumentScorer(model, len(group), adaptation), group)


def _score_together(
    scorer: DocumentScorer | RateMixture, streams: list[Iterator[int]]
) -> Iterator[Scored]:
    last = np.full(len(streams), END)
    while True:
        start, room = scorer.position, scorer.room
        pieces = [np.fromiter(islice(stream, room), np.int64) for stream in streams]
        rows = np.full((len(pieces), 1 + max(map(len, pieces))), END)
        if rows.shape[1] == 1:
            return
        for row, before, piece in zip(rows, last, pieces, strict=True):
            row[: 1 + len(piece)] = before, *piece
        tokens = torch.from_numpy(rows).to(scorer.model.device)
        scores = scorer.score(tokens[:, :-1], tokens[:, 1:])[1].detach().double().cpu().numpy()
        for piece, losses in zip(pieces, scores, strict=True):
            if not np.isfinite(losses[: len(piece)]).all():
                raise Diverged(
                    "the loss is not finite; if adapting, lower the learning rate, `rate`"
                )
            yield start, piece, losses[: len(piece)]

        going = np.array([len(piece) == room for piece in pieces])
        if not going.any():
            return
        scorer.advance(None if going.all() else torch.from_numpy(going.nonzero()[0]))
        streams, last = list(compress(streams, going)), rows[going, -1]
