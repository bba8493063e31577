"""Pad and shift rows of tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pad_tokens(x: Tensor, before: int, after: int) -> Tensor:
    """`x`, [..., tokens, channels], between zeros. Unlike `F.pad`, it copies only if it must."""
    return F.pad(x, (0, 0, before, after)) if before or after else x


def delay(x: Tensor, last: Tensor | None) -> tuple[Tensor, Tensor]:
    """`x`, [batch, length, ...], after the tokens `last` (or a zero), and what is left over."""
    if last is None:
        last = torch.zeros_like(x[:, :1])
    # The gradient of a split is a plain copy, where that of a slice compiles to slow masked loads.
    earlier, newest = x.split([x.shape[1] - last.shape[1], last.shape[1]], 1)
    return torch.cat([last, earlier], 1), newest.clone()
