"""Causal attention on a CPU, from matrix products on tiles that fit its cache.

torch's fused CPU attention is slower than this in float32, and several times slower in bfloat16.
Tensors are [rows, length, size], the queries belong to the last keys, and they come scaled.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lpcsm.ops.dispatch import as_operator, empty_like
from lpcsm.ops.precision import widen

TILE_QUERIES, TILE_SCORES = 128, 2**20
MAX_KEPT_KEYS = 512  # Up to here, keeping the attention weights is cheaper than recomputing them.


def tiled_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if key.shape[1] > MAX_KEPT_KEYS:
        return _Recomputing.apply(query, key, value)
    attended, seen = [], key.shape[1] - query.shape[1]
    for tile in query.split(TILE_QUERIES, 1):
        seen += tile.shape[1]
        hidden = _hidden_keys(tile, seen)
        attended.append((scores(tile, key[:, :seen]) + hidden).softmax(-1) @ value[:, :seen])
    return torch.cat(attended, 1)


def attend_from_one_token(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """For decoding; tensors may have more leading dimensions. A long cache is taken row by row,
    as a batched product would first copy it."""
    if key.ndim == 2 or key.shape[-2] <= MAX_KEPT_KEYS:
        return (query @ key.mT).softmax(-1) @ value
    return torch.stack(list(map(attend_from_one_token, query, key, value)))


def scores(query: Tensor, key: Tensor) -> Tensor:
    """`query @ key.mT`."""
    return _Scores.apply(query, key) if torch.is_grad_enabled() else query @ key.mT


class _Scores(torch.autograd.Function):
    """Autograd's gradient of the keys is transposed, which slows all that follows."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor) -> Tensor:
        ctx.save_for_backward(query, key)
        return query @ key.mT

    @staticmethod
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, Tensor]:
        query, key = ctx.saved_tensors
        return d_scores @ key, d_scores.mT @ query


def _hidden_keys(query: Tensor, keys: int) -> Tensor:
    """[queries, keys]: minus infinity where a key comes after its query."""
    return query.new_full((query.shape[1], keys), -torch.inf).triu(keys - query.shape[1] + 1)


def _tiles(query: Tensor, key: Tensor) -> Iterator[tuple[Any, Any, Tensor]]:
    """Each tile's index among the queries and among the keys, and its attention weights."""
    past = key.shape[1] - query.shape[1]
    for start in range(0, query.shape[1], TILE_QUERIES):
        stop = min(start + TILE_QUERIES, query.shape[1])
        hidden = _hidden_keys(query[:, start:stop], stop - start)
        together = max(1, TILE_SCORES // ((stop - start) * (past + stop)))
        # A batched product would first copy its keys, which costs more than a call for each row.
        together = together if past + stop <= MAX_KEPT_KEYS else 1
        for first in range(0, len(query), together):
            rows = slice(first, first + together) if together > 1 else first
            queries, keys = (rows, slice(start, stop)), (rows, slice(past + stop))
            tile = query[queries] @ key[keys].mT
            tile[..., past + start :] += hidden
            yield queries, keys, tile.softmax(-1)


@as_operator(lambda query, *_: query.new_empty(query.shape))
def attention_forward(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    attended = query.new_empty(query.shape)
    for queries, keys, weights in _tiles(query, key):
        attended[queries] = weights @ value[keys]
    return attended


@as_operator(lambda *inputs: empty_like(*inputs[:3]))
def attention_backward(
    query: Tensor, key: Tensor, value: Tensor, d_attended: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    d_query = query.new_empty(query.shape)
    d_key, d_value = (widen(x.new_zeros(x.shape)) for x in (key, value))
    for queries, keys, weights in _tiles(query, key):
        d_weights = d_attended[queries] @ value[keys].mT
        d_scores = torch._softmax_backward_data(d_weights, weights, -1, weights.dtype)
        d_query[queries] = d_scores @ key[keys]
        d_key[keys] += d_scores.mT @ query[queries]
        d_value[keys] += weights.mT @ d_attended[queries]
    return d_query, d_key.to(key.dtype), d_value.to(value.dtype)


class _Recomputing(torch.autograd.Function):
    """Keeps no attention weights, so that memory is linear in the length."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value)
        return attention_forward(query, key, value)

    @staticmethod
    def backward(ctx: Any, d_attended: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = ctx.saved_tensors
        return attention_backward(query, key, value, d_attended.contiguous())
