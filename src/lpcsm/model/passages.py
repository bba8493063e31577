"""Answer a reworded question: find a name by exact matching, and learn to read what stood by it.

An anchor is a match that has just ended, as one does after a name that recurs in other words. The
best few of the recent anchors each fetch the passage around their earlier occurrence, and a small
convolutional network scores each of its tokens as the next one to copy.
"""

from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.model.copies import ABSENT
from lpcsm.model.ngram_index import NOTHING, Ints, Matches, NgramIndex
from lpcsm.model.parts import matrix, matrix_flops
from lpcsm.model.scorer import Scorer
from lpcsm.ops.norm import rms_norm
from lpcsm.ops.precision import widen

SPAN = 48  # Tokens for which an anchor can be chosen.
AGE_COST = 0.03  # For each of them. As it is linear, anchors keep their order as they age.
ANCHORS = 2  # Of a position: a name's latest mention may not be the one that tells its value.
ANCHOR_FEATURES = 6
MIN_MATCH = 2
BEFORE, AFTER = 32, 28  # Tokens of a passage, up to the end of the match and after it.
NEW_PASSAGES = 0.2  # That a token of prose fetches, roughly; for counting FLOPs.
DILATIONS = (1, 3, 9)
AGREEMENTS = 4  # A token's context agrees with the text being read for 0, 1, 2, or more tokens.
# A CPU sums a lookup's gradient in the table's own type. On so many tokens of prose, bfloat16
# then errs by 2%, less than its other rounding. With more, a common token's sum stops growing.
MAX_BFLOAT16_TOKENS = 2048


class Anchors(NamedTuple):
    end: Ints  # [rows, positions, ANCHORS], as in `Matches`.
    length: Ints
    features: np.ndarray  # [rows, positions, ANCHORS, ANCHOR_FEATURES]


def find_anchors(matches: Matches, has_ended: np.ndarray) -> Anchors:
    """The longest of the matches that the next token ended, and among equals the latest.

    Their features say how long and how rare each is, and how it compares with the other.
    """
    length = matches.length * (has_ended & (matches.length >= MIN_MATCH))
    ranked, best = length << 32 | matches.end, []
    for _ in range(ANCHORS):
        best.append(ranked.max(-1, keepdims=True))
        ranked = ranked * (ranked != best[-1])
    length, end = np.divmod(np.concatenate(best, -1), 1 << 32)
    as_long = (matches.length[..., None, :] >= length[..., None]).sum(-1)
    elsewhere = as_long - (matches.end[..., None, :] == end[..., None]).sum(-1)
    features = (
        np.log1p(length),
        np.log1p(length[..., ::-1]),
        np.log1p(elsewhere.clip(0)),
        np.log1p(matches.length.max(-1, keepdims=True)),
        (end > end[..., ::-1]) | (length[..., ::-1] == 0),
        length == MIN_MATCH,
    )
    return Anchors(end, length, np.stack(np.broadcast_arrays(*features), -1))


class PassageReader(nn.Module):
    def __init__(self, width: int, size: int, passages: int) -> None:
        super().__init__()
        self.passages = passages
        self.anchor = Scorer(width, ANCHORS, ANCHOR_FEATURES, size, [0.0])
        self.embed = nn.Parameter(torch.randn(size, width) * width**-0.5)
        self.place = nn.Parameter(0.3 * torch.randn(BEFORE + AFTER, size))
        self.layers = nn.ModuleList(matrix(3 * size, size) for _ in DILATIONS)
        self.salience = nn.Parameter(0.1 * torch.randn(AGREEMENTS, size) * size**-0.5)
        self.wanted = nn.Parameter(torch.zeros(AGREEMENTS, width))
        self.wanted_bias = nn.Parameter(torch.linspace(-8, -5, AGREEMENTS))

    def forward(
        self, hidden: Tensor, embedding: Tensor, index: NgramIndex, anchors: Anchors, length: int
    ) -> tuple[Tensor, Tensor]:
        """Candidates and scores for the last `length` of the positions in `hidden`."""
        strength, chosen = self._choose(hidden, anchors, length)
        # Neighbouring tokens mostly choose the same anchors, so each passage is read only once.
        distinct, which = np.unique(chosen, return_inverse=True)
        # The count is rounded up, as oneDNN and cuDNN prepare anew for each shape.
        text = _fetch(index, anchors, np.resize(distinct, _rounded_up(len(distinct))))
        sums_wide = torch.is_grad_enabled() and len(hidden) * length > MAX_BFLOAT16_TOKENS
        salience = self._read(torch.from_numpy(text).to(hidden.device), embedding, sums_wide)

        seen = text[which]  # [rows, length, passages, tokens]
        agreements = _agreements(seen, index.text)
        places = np.arange(salience.numel(), step=AGREEMENTS, dtype=np.int32).reshape(text.shape)
        tokens, agreement, flat = (
            torch.from_numpy(x).to(hidden.device)
            for x in (text.clip(0)[which], agreements.astype(np.int64), places[which] + agreements)
        )
        scores = salience.flatten().index_select(0, flat.flatten()).view(flat.shape)
        wanted = widen(F.linear(hidden[:, -length:], self.wanted)) + self.wanted_bias
        scores = scores + (wanted[:, :, None] + strength[..., None]).gather(-1, agreement)
        return tokens.flatten(2), scores.flatten(2)

    def flops(self) -> float:
        return NEW_PASSAGES * (BEFORE + AFTER) * (matrix_flops(self) + 2 * self.salience.numel())

    def _choose(self, hidden: Tensor, anchors: Anchors, length: int) -> tuple[Tensor, Ints]:
        """The strength of each token's best anchors, and their flat indices in `anchors`."""
        features = torch.from_numpy(anchors.features).to(widen(self.wanted_bias))
        lengths = torch.from_numpy(anchors.length).to(hidden.device)
        # The prior for long matches brings names among the chosen, where they can get gradient.
        strength = self.anchor(hidden, features)[..., 0] + features[..., 0]
        strength = strength.masked_fill(lengths == 0, ABSENT).flatten(1)
        lacking = ANCHORS * (SPAN - 1 + length) - strength.shape[1]
        padded = F.pad(strength.detach(), (lacking, 0), value=2 * ABSENT)
        ages = torch.arange(SPAN - 1, -1, -1).repeat_interleave(ANCHORS).to(padded)
        best = (padded.unfold(1, ANCHORS * SPAN, ANCHORS) - AGE_COST * ages).topk(self.passages)
        chosen = best.indices + ANCHORS * torch.arange(length).to(best.indices)[:, None] - lacking
        chosen = chosen.clamp_min(0)
        picked = strength.gather(1, chosen.flatten(1)).view(chosen.shape)
        rows = strength.shape[1] * np.arange(len(hidden))[:, None, None]
        return best.values + (picked - picked.detach()), chosen.cpu().numpy() + rows

    def _read(self, text: Tensor, embedding: Tensor, sums_wide: bool) -> Tensor:
        """[passages, tokens, AGREEMENTS]: a score for each token, however its context agrees."""
        embedding = embedding.detach()  # The network's own loss alone shapes it.
        rows = text - NOTHING  # Row 0 stays zero, for where there is no text.
        if len(embedding) < text.numel():
            table = F.pad(F.linear(rms_norm(embedding), self.embed), (0, 0, 1, 0))
            x = F.embedding(rows, widen(table) if sums_wide else table).to(table.dtype)
        else:
            x = F.linear(rms_norm(embedding[text]) * (rows > 0)[..., None], self.embed)
        x = x + self.place.to(x.dtype)
        for layer, step in zip(self.layers, DILATIONS, strict=True):
            # As an image with its channels last, which is the fastest layout.
            taps = cast(nn.Linear, layer).weight.unflatten(1, (1, 3, -1)).permute(0, 3, 1, 2)
            mixed = F.conv2d(x[:, None].movedim(3, 1), taps, padding=(0, step), dilation=(1, step))
            x = x + mixed.movedim(1, 3)[:, 0].relu()
        return widen(F.linear(x, self.salience)).masked_fill((rows == 0)[..., None], ABSENT)


def _rounded_up(count: int) -> int:
    """To a number with at most three significant bits."""
    step = 1 << max(0, count.bit_length() - 3)
    return -(-count // step) * step


def _fetch(index: NgramIndex, anchors: Anchors, flat: Ints) -> np.ndarray:
    """The passages of some anchors, without what had not been read when each anchor arose."""
    row, position, _ = np.unravel_index(flat, anchors.end.shape)
    now = (index.text.shape[1] - anchors.end.shape[1] + position)[:, None]
    places = anchors.end.take(flat)[:, None] + np.arange(1 - BEFORE, 1 + AFTER)
    return np.where(places <= now, index.text[row[:, None], np.minimum(places, now)], NOTHING)


def _agreements(seen: np.ndarray, text: np.ndarray) -> np.ndarray:
    """For each token of each passage: how many tokens before it are the latest ones read."""
    counts, agrees, length = np.zeros(seen.shape, np.int8), np.ones(seen.shape, bool), seen.shape[1]
    for back in range(1, AGREEMENTS):
        read = text[:, text.shape[1] - length - back + 1 :][:, :length]
        agrees[..., back - 1] = False
        agrees[..., back:] &= seen[..., :-back] == read[..., None, None]
        counts += agrees
    return counts
