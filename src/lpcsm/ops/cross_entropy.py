"""The language-model loss, a slice of tokens at a time, so that all logits never exist at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.precision import matmul_dtype, widen

# Logits in a slice: what a CPU's cache holds, or enough to keep a GPU busy.
SLICE_LOGITS = {"cpu": 2**18, "cuda": 2**28}
MIN_SLICE_TOKENS = 128


def log_probs_of(hidden: Tensor, embedding: Tensor, tokens: Tensor) -> Tensor:
    """For scoring. `hidden` is [..., width], and `tokens` [..., count]."""
    dtype = matmul_dtype(hidden)  # Cast once here, or autocast would for every slice.
    slices = _slices(hidden.flatten(0, -2).to(dtype), embedding.to(dtype), tokens.flatten(0, -2))
    return torch.cat([picked for _, _, picked in slices]).view(tokens.shape)


def weighted_loss(
    hidden: Tensor, embedding: Tensor, tokens: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """For training: the sum of `weights` times the cross-entropy of the first of `tokens`.

    It also gives what `log_probs_of` does, without a gradient.
    """
    dtype = matmul_dtype(hidden)
    total, picked = _WeightedLoss.apply(
        hidden.flatten(0, -2).to(dtype),
        embedding.to(dtype),
        tokens.flatten(0, -2),
        weights.reshape(-1, 1),
    )
    return total, picked.detach().view(tokens.shape)


def _slices(
    hidden: Tensor, embedding: Tensor, tokens: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each slice of rows, with all its log-probabilities and with those of `tokens`."""
    # Each slice reads the whole embedding, which only enough tokens repay.
    size = max(MIN_SLICE_TOKENS, hidden.shape[1] * 2 // 3)
    size = max(size, SLICE_LOGITS[hidden.device.type] // len(embedding))
    for start in range(0, len(hidden), size):
        rows = slice(start, start + size)
        log_probs = widen(hidden[rows] @ embedding.T).log_softmax(-1)
        yield rows, log_probs, log_probs.gather(1, tokens[rows])


class _WeightedLoss(torch.autograd.Function):
    """Takes the gradient while a slice's logits are at hand, which saves computing them twice."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, embedding: Tensor, tokens: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        total, all_picked = widen(hidden.new_zeros(())), []
        d_hidden, d_embedding = torch.empty_like(hidden), widen(torch.zeros_like(embedding))
        for rows, log_probs, picked in _slices(hidden, embedding, tokens):
            # Not in place: compiled by torch 2.11, such a result silently passes no gradient.
            total = total - (picked[:, :1] * weights[rows]).sum()
            error = log_probs.exp_().scatter_(1, tokens[rows, :1], torch.expm1(picked[:, :1]))
            error = error.to(hidden.dtype)
            d_hidden[rows] = (error @ embedding) * weights[rows]
            d_embedding += error.T @ (hidden[rows] * weights[rows]).to(hidden.dtype)
            all_picked.append(picked)
        ctx.save_for_backward(d_hidden, d_embedding)
        return total, torch.cat(all_picked)

    @staticmethod
    def backward(ctx: Any, d_total: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        d_hidden, d_embedding = ctx.saved_tensors
        return d_total * d_hidden, d_total * d_embedding, None, None
