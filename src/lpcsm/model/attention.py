"""Local attention, with rotary positions, QK-norm and a share of the previous token's key."""

import torch
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.model.cache import extend
from lpcsm.model.parts import Carried, delay, matrix, rms_norm
from lpcsm.model.state import Place
from lpcsm.ops.attention import attend


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.window = config.heads, config.window
        self.project = matrix(config.width, 3 * config.width)
        # Normalised queries and keys bound the scores; this gain lets a head be sharp.
        self.sharpness = nn.Parameter(torch.ones(config.heads, 1))
        # A key that describes the previous token lets one layer copy what followed a match.
        shares = torch.linspace(-2, 2, config.heads)[:, None]
        self.key_mix = nn.Parameter(shares) if config.key_mix else None

    def forward(self, h: Tensor, carried: Carried | None, place: Place) -> tuple[Tensor, Carried]:
        query, key, value = self.project(h).unflatten(-1, (3, self.heads, -1)).unbind(2)
        previous_key, last_key = delay(key, carried[0] if carried else None)
        if self.key_mix is not None:
            key = torch.lerp(key, previous_key, self.key_mix.sigmoid().to(key.dtype))
        query = _rotate(rms_norm(query) * self.sharpness, place)
        key = _rotate(rms_norm(key), place)

        # From [batch, length, heads, size] to [batch, heads, length, size].
        query, key, value = (x.to(value.dtype).transpose(1, 2) for x in (query, key, value))
        key, value, cache = extend(carried[1:] if carried else (), key, value, self.window)
        attended = attend(query, key, value, self.window)
        return attended.transpose(1, 2).flatten(2), (last_key, *cache)


def _rotate(x: Tensor, place: Place) -> Tensor:
    return torch.addcmul(x * place.cos, x.roll(x.shape[-1] // 2, -1), place.sin)
