"""Loss on held-out text, with the figures that put it in proportion."""

import math
from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray

from lpcsm.data.token_files import Tokens
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.fast_paths import autocast
from lpcsm.usage import metered

BATCH_TOKENS = {"cpu": 2048, "cuda": 16_384}
BOUND_MARGIN = 0.02  # A ratio within this share of its range from an end sits at that bound.

Measured = dict[str, NDArray[np.float64]]


@metered("scoring")
@torch.inference_mode()
def measure(model: LanguageModel, rows: NDArray[np.int64]) -> Measured:
    """`loss`, [rows, length], and each of the model's signals, [blocks, rows, ...]."""
    parts = defaultdict(list)
    at_once = max(1, BATCH_TOKENS[model.device.type] // (rows.shape[1] - 1))
    for tokens in torch.from_numpy(rows).to(model.device).split(at_once):
        with autocast(model.device):
            output = model(tokens[:, :-1], model.start(rows.shape[1] - 1))
            parts["loss"].append(output.losses(tokens[:, 1:]))
        for name, signal in output.signals.items():
            parts[name].append(signal)
    return {name: torch.cat(part, -2).double().cpu().numpy() for name, part in parts.items()}


def summarise(model: LanguageModel, rows: NDArray[np.int64], counts: Tokens) -> dict[str, float]:
    """`counts` are those of the training text, for the loss of a model that knows only them."""
    measured, targets = measure(model, rows), rows[:, 1:]
    losses = measured["loss"]
    unigram = (counts + 1) / (counts + 1).sum()
    summary = {
        "val_loss": losses.mean(),
        "bits_per_byte": losses.sum() / math.log(2) / model.tokenizer.byte_lengths[targets].sum(),
        "unigram_loss": -np.log(unigram[targets]).mean(),
        "uniform_loss": math.log(len(counts)),
        "val_tokens": targets.size,
    }
    if "mismatch" in measured:
        # The mismatch at a token is the surprise of reading it: pair it with that token's loss.
        mismatch = measured["mismatch"].mean(0)[:, 1:]
        with np.errstate(invalid="ignore"):  # What never varies correlates with nothing.
            correlation = np.corrcoef(mismatch.ravel(), losses[:, :-1].ravel())[0, 1]
        summary["mismatch_correlation"] = np.nan_to_num(correlation)
    if "sparse_ratio" in measured:
        ratios = measured["sparse_ratio"]
        low, high = model.config.min_ratio, model.config.max_ratio
        at_bound = np.minimum(ratios - low, high - ratios) < BOUND_MARGIN * (high - low)
        summary |= {
            "ratio_mean": ratios.mean(),
            "ratio_spread": ratios.std((1, 2)).mean(),
            "ratio_at_bound": at_bound.mean(),
            "kept_share": measured["kept_share"].mean(),
        }
    return {name: float(value) for name, value in summary.items()}
