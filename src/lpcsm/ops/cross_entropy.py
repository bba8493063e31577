"""The language-model loss, a slice of tokens at a time, so that all logits never exist at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.precision import matmul_dtype, widen

# Logits in a slice: what a CPU's cache holds, or enough to keep a GPU busy.
SLICE_LOGITS = {"cpu": 2**18, "cuda": 2**28}
MIN_SLICE_TOKENS = 128


def token_losses(hidden: Tensor, embedding: Tensor, targets: Tensor) -> Tensor:
    """Each target's cross-entropy, for scoring. `hidden` is [..., width], `targets` [...]."""
    dtype = matmul_dtype(hidden)  # Cast once here, or autocast would for every slice.
    slices = _slices(hidden.flatten(0, -2).to(dtype), embedding.to(dtype), targets.reshape(-1, 1))
    return torch.cat([losses for _, _, losses in slices]).view(targets.shape)


def weighted_loss(hidden: Tensor, embedding: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The sum of `weights` times each target's cross-entropy, for training."""
    dtype = matmul_dtype(hidden)
    return _WeightedLoss.apply(
        hidden.flatten(0, -2).to(dtype),
        embedding.to(dtype),
        targets.reshape(-1, 1),
        weights.reshape(-1, 1),
    )


def _slices(
    hidden: Tensor, embedding: Tensor, targets: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each slice of rows, with its log-probabilities and its losses."""
    # Each slice reads the whole embedding, which only enough tokens repay.
    size = max(MIN_SLICE_TOKENS, hidden.shape[1] * 2 // 3)
    size = max(size, SLICE_LOGITS[hidden.device.type] // len(embedding))
    for start in range(0, len(hidden), size):
        rows = slice(start, start + size)
        log_probs = widen(hidden[rows] @ embedding.T).log_softmax(-1)
        yield rows, log_probs, -log_probs.gather(1, targets[rows])


class _WeightedLoss(torch.autograd.Function):
    """Takes the gradient while a slice's logits are at hand, which saves computing them twice."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, embedding: Tensor, targets: Tensor, weights: Tensor
    ) -> Tensor:
        total = widen(hidden.new_zeros(()))
        d_hidden, d_embedding = torch.empty_like(hidden), widen(torch.zeros_like(embedding))
        for rows, log_probs, losses in _slices(hidden, embedding, targets):
            # Not in place: compiled by torch 2.11, such a result silently passes no gradient.
            total = total + (losses * weights[rows]).sum()
            error = log_probs.exp_().scatter_(1, targets[rows], torch.expm1(-losses))
            error = error.to(hidden.dtype)
            d_hidden[rows] = (error @ embedding) * weights[rows]
            d_embedding += error.T @ (hidden[rows] * weights[rows]).to(hidden.dtype)
        ctx.save_for_backward(d_hidden, d_embedding)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor, Tensor, None, None]:
        d_hidden, d_embedding = ctx.saved_tensors
        return d_total * d_hidden, d_total * d_embedding, None, None
