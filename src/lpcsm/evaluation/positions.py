"""Held-out loss by position in long documents: does a model gain from having read more?"""

import numpy as np
import torch

from lpcsm.data.token_files import Tokens
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.device import in_pieces
from lpcsm.runtime.fast_paths import autocast

FIRST_BIN = 16


def document_openings(tokens: Tokens, length: int, count: int, end: int) -> list[Tokens]:
    """The first `length + 1` tokens of up to `count` documents that have so many."""
    ends = np.flatnonzero(tokens == end)
    starts = np.concatenate([[0], ends[:-1] + 1])
    long_enough = starts[ends - starts > length][:count]
    return [np.asarray(tokens[start : start + length + 1], np.int64) for start in long_enough]


@torch.inference_mode()
def loss_by_position(model: LanguageModel, documents: list[Tokens]) -> list[dict[str, float]]:
    if not documents:
        return []
    losses = []
    for document in documents:
        tokens = torch.from_numpy(document)[None].to(model.device)
        state = model.start(len(document) - 1)
        with autocast(model.device):
            for piece, targets in zip(
                in_pieces(tokens[:, :-1]), in_pieces(tokens[:, 1:]), strict=True
            ):
                state = (output := model(piece, state)).state
                losses.append(output.losses(targets)[0])
    return by_position(
        torch.cat(losses).view(len(documents), -1).mean(0).cpu().numpy(), len(documents)
    )


def by_position(losses: np.ndarray, documents: int) -> list[dict[str, float]]:
    """The mean loss in bins of doubling length, each named by the position that ends it."""
    rows: list[dict[str, float]] = []
    start = 0
    while start < len(losses):
        stop = min(max(FIRST_BIN, 2 * start), len(losses))
        loss = float(losses[start:stop].mean())
        rows.append(
            {"position": stop, "tokens": stop - start, "loss": loss, "documents": documents}
        )
        start = stop
    return rows
