"""Local attention, with rotary positions, QK-norm and a share of the previous token's key."""

import torch
from torch import Tensor, nn

from lpcsm.config.base import Count, Section
from lpcsm.config.model import ModelConfig
from lpcsm.model.kv_cache import as_ring, extend, write_to_ring
from lpcsm.model.mixers.base import Mixer
from lpcsm.model.parts import Carried, matrix
from lpcsm.model.state import Place
from lpcsm.ops.attention import attend, fused_attention
from lpcsm.ops.norm import rms_norm
from lpcsm.ops.padding import delay


class Attention(Mixer):
    class Settings(Section):
        window: Count | None = None  # If given, in place of `model.window`; null is then all.

    reads_tokens = False

    def __init__(self, config: ModelConfig, settings: Settings) -> None:
        super().__init__(config, settings)
        self.heads = config.heads
        self.reach = settings.window if "window" in settings.model_fields_set else config.window
        self.project = matrix(config.width, 3 * config.width)
        # Normalised queries and keys bound the scores; this gain lets a head be sharp.
        self.sharpness = nn.Parameter(torch.ones(config.heads, 1))
        # A key that describes the previous token lets one layer copy what followed a match.
        shares = torch.linspace(-2, 2, config.heads)[:, None]
        self.key_mix = nn.Parameter(shares) if config.key_mix else None

    def forward(self, h: Tensor, carried: Carried | None, place: Place) -> tuple[Tensor, Carried]:
        query, key, value = self.project(h).unflatten(-1, (3, self.heads, -1)).unbind(2)
        previous_key, last_key = delay(key.flatten(2), carried[0] if carried else None)
        if self.key_mix is not None:
            key = torch.lerp(
                key, previous_key.view(key.shape), self.key_mix.sigmoid().to(key.dtype)
            )
        query = _rotate(rms_norm(query) * self.sharpness.to(query.dtype), place)
        key = _rotate(rms_norm(key), place)

        # From [batch, length, heads, size] to [batch, heads, length, size].
        query, key, value = (x.to(value.dtype).transpose(1, 2) for x in (query, key, value))
        cache = carried[1:] if carried else ()
        if place.clock is None:
            key, value, cache = extend(cache, key, value, self.reach)
            attended = attend(query, key, value, self.reach)
        else:
            filled = write_to_ring(cache, key, value, place.clock)
            attended = fused_attention(query, cache[0], cache[1], filled)
        return attended.transpose(1, 2).flatten(2), (last_key, *cache)

    def flops(self, length: int) -> float:
        window = min(self.reach or length, length)
        mean_keys = window - window * (window - 1) / (2 * length)
        return super().flops(length) + 4 * self.width * mean_keys

    def fixed_state(self, carried: Carried, position: int, room: int) -> Carried:
        rings = (as_ring(x, position, self.reach or position + room) for x in carried[1:3])
        return carried[0].clone(), *rings


def _rotate(x: Tensor, place: Place) -> Tensor:
    swapped = torch.cat(x.chunk(2, -1)[::-1], -1)  # A roll would not be vectorised when compiled.
    return torch.addcmul(x * place.cos.to(x.dtype), swapped, place.sin.to(x.dtype))
