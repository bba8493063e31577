"""Small pieces that several parts of the block share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NORM_EPSILON = 1e-6

Carried = tuple[Tensor, ...]
"""What a part keeps of the tokens before this call."""

Signals = dict[str, Tensor]
"""What a block measures on the way, each [batch, length] or [batch, chunks]."""


def rms_norm(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], eps=NORM_EPSILON)


def matrix(inputs: int, outputs: int, *, zero: bool = False) -> nn.Linear:
    """A hidden matrix: what Muon trains. One that writes to the residual starts at zero."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=0.0 if zero else inputs**-0.5)
    return layer


def delay(x: Tensor, last: Tensor | None) -> tuple[Tensor, Tensor]:
    """`x`, [batch, length, ...], one token late, and the token left over for the next call."""
    if last is None:
        last = torch.zeros_like(x[:, :1])
    return torch.cat([last, x[:, :-1]], 1), x[:, -1:].clone()
