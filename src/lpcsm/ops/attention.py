"""Causal attention, over a window or over everything, without a full score matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor


def attend(query: Tensor, key: Tensor, value: Tensor, window: int | None) -> Tensor:
    """Each query sees its own key and the `window - 1` before it, or all before it.

    All are [batch, heads, length, size]. Keys and values may begin with earlier tokens, at most
    `window - 1` of them; the queries belong to the last ones.
    """
    length, seen = query.shape[2], key.shape[2]
    if window is not None and seen > window:
        return _attend_in_blocks(query, key, value, window)
    if length in (1, seen):
        return F.scaled_dot_product_attention(query, key, value, is_causal=length > 1)
    visible = query.new_ones(length, seen, dtype=torch.bool).tril(seen - length)
    return F.scaled_dot_product_attention(query, key, value, visible)


def _attend_in_blocks(query: Tensor, key: Tensor, value: Tensor, window: int) -> Tensor:
    """A block of `window` queries needs only its own block of keys and the one before."""
    batch, heads, length, size = query.shape
    missing = window - (key.shape[2] - length)
    spare = -length % window

    def blocks(x: Tensor, before: int) -> Tensor:
        return F.pad(x, (0, 0, before, spare)).reshape(batch * heads, -1, window, size)

    def pairs(x: Tensor) -> Tensor:
        x = blocks(x, missing)
        return torch.cat([x[:, :-1], x[:, 1:]], 2)

    query = blocks(query, 0)
    band = query.new_ones(window, 2 * window, dtype=torch.bool).triu(1).tril(window)
    visible = band.repeat(1, query.shape[1], 1, 1)
    visible[:, 0, :, :missing] = False
    attended = F.scaled_dot_product_attention(query, pairs(key), pairs(value), visible)
    return attended.reshape(batch, heads, -1, size)[:, :, :length]
