"""Our sparse memory: a table of the text so far, addressed by exact matches of its n-grams.

Writing is not learned and has no gradient, so nothing fades with distance, and short rows can train
on lookups in a long past. What is learned is which of the tokens that it finds to copy, and when.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import AfterValidator, Field
from torch import Tensor

from lpcsm.config.base import Count, Natural, Section, distinct
from lpcsm.config.model import ModelConfig
from lpcsm.model.copies import ABSENT, Copies
from lpcsm.model.mixers.base import Table
from lpcsm.model.ngram_index import MAX_MATCH, Matches, NgramIndex
from lpcsm.model.parts import Carried
from lpcsm.model.passages import SPAN, PassageReader, find_anchors
from lpcsm.model.scorer import Scorer

FEATURES = 6
FAR = 2048  # Matches from farther back look alike, so none looks stranger than those trained on.

Orders = Annotated[
    tuple[Annotated[Count, Field(le=MAX_MATCH)], ...], Field(min_length=1), AfterValidator(distinct)
]


class NgramTable(Table):
    class Settings(Section):
        orders: Orders = (1, 2, 3, 4, 6)
        depth: Annotated[Count, Field(le=16)] = 3  # Occurrences that are looked up for each order.
        horizon: Annotated[Count, Field(le=2**25)] = 1_200_000  # Tokens, at up to 51 bytes each.
        passages: Annotated[Natural, Field(le=16)] = 3  # That each token may copy from.

    def __init__(self, config: ModelConfig, settings: Settings) -> None:
        super().__init__(config, settings)
        self.settings, size = settings, min(64, 8 + config.width // 8)
        slots = len(settings.orders) * settings.depth
        self.scorer = Scorer(config.width, slots, FEATURES, size, [-4.0, 0.3])
        self.reader: PassageReader | None = None
        if settings.passages:
            self.reader = PassageReader(config.width, size, settings.passages)

    def flops(self, length: int) -> float:
        scoring = 2 * (self.scorer.query.numel() + FEATURES * self.scorer.slots.numel())
        return scoring + (self.reader.flops() if self.reader else 0)

    def remember(self, tokens: Tensor) -> Carried:
        index = NgramIndex.empty(self.settings.orders, len(tokens)).extended(tokens.cpu().numpy())
        return _as_state(self.scorer.query.new_zeros(len(tokens), 0, 0), index)

    def forward(
        self, hidden: Tensor, embedding: Tensor, tokens: Tensor, carried: Carried | None
    ) -> tuple[Callable[[], Copies], Callable[[], Carried]]:
        index = NgramIndex.empty(self.settings.orders, len(tokens))
        if carried:
            recent, text, *runs = carried
            index = index._replace(text=text.numpy(), runs=tuple(run.numpy() for run in runs))
            hidden = torch.cat([recent, hidden], 1) if recent.numel() else hidden
        index = index.extended(tokens.cpu().numpy())

        def state() -> Carried:
            # The anchors of the last few tokens are found again at the next call.
            return _as_state(
                hidden[:, -SPAN:].clone(), index.compacted(self.settings.horizon + SPAN + 1)
            )

        return partial(self._copies, hidden, embedding, index, tokens.shape[1]), state

    def _copies(self, hidden: Tensor, embedding: Tensor, index: NgramIndex, length: int) -> Copies:
        found = index.matches(hidden.shape[1] + 1, self.settings.depth, self.settings.horizon)
        following = index.tokens_at(np.minimum(found.end + 1, index.text.shape[1] - 1))
        latest = Matches(found.end[:, -length:], found.length[:, -length:])
        dtype = np.float64 if hidden.dtype == torch.float64 else np.float32
        described = _features(latest, following[:, -length:], index.text.shape[1], dtype)
        tokens, features, lengths = (
            torch.from_numpy(x).to(hidden.device)
            for x in (following[:, -length:].clip(0), described, latest.length)
        )
        scores, slopes = self.scorer(hidden[:, -length:], features).unbind(-1)
        scores = scores.masked_fill(lengths == 0, ABSENT)
        if self.reader is None:
            return Copies(tokens, scores, slopes)

        has_ended = following[:, :-1] != index.text[:, -hidden.shape[1] :, None]
        anchors = find_anchors(Matches(found.end[:, :-1], found.length[:, :-1]), has_ended)
        read, read_scores = self.reader(hidden, embedding, index, anchors, length)
        return Copies(torch.cat([tokens, read], -1), torch.cat([scores, read_scores], -1), slopes)


def _as_state(recent: Tensor, index: NgramIndex) -> Carried:
    return recent, *map(torch.from_numpy, (index.text, *index.runs))


def _features(matches: Matches, following: np.ndarray, stop: int, dtype: type) -> np.ndarray:
    """[rows, positions, candidates, FEATURES]. None of them depends on which tokens matched."""
    length: np.ndarray = matches.length.astype(dtype)
    is_found = matches.length > 0
    distance = np.arange(stop - length.shape[1], stop)[:, None] - matches.end
    tokens = np.where(is_found, following, -1)
    agrees = (tokens[..., None] == tokens[..., None, :]).astype(dtype)
    support = (agrees @ length[..., None])[..., 0]
    longest = length.max(-1, keepdims=True)
    features = (
        np.log1p(length),
        np.log1p(longest - length),
        np.log1p(support) / 2,
        support / (1 + length.sum(-1, keepdims=True)),
        np.log(distance.clip(1, FAR).astype(dtype)) / 4,
        is_found.mean(-1, dtype, keepdims=True),
    )
    return np.stack(np.broadcast_arrays(*features), -1)
