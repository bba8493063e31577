"""The keys and values that attention carries from one call to the next."""

import torch
from torch import Tensor

from lpcsm.model.parts import Carried

GROWTH = 1.125


def extend(
    cache: Carried, key: Tensor, value: Tensor, window: int | None
) -> tuple[Tensor, Tensor, Carried]:
    """All keys and values to attend to, [batch, heads, tokens, size], and the next call's cache."""
    if cache and window is None and not torch.is_grad_enabled():
        return _extend_in_place(cache, key, value)
    if cache:
        key, value = torch.cat([cache[0], key], 2), torch.cat([cache[1], value], 2)
    if window is None:
        return key, value, (key, value)
    expired = max(0, key.shape[2] - window + 1)
    return key, value, (key[:, :, expired:].clone(), value[:, :, expired:].clone())


def as_ring(cached: Tensor, position: int, size: int) -> Tensor:
    """Keys or values in a buffer of fixed `size`, where token `t` has the slot `t % size`."""
    ring = cached.new_zeros(*cached.shape[:2], size, cached.shape[3])
    slots = torch.arange(position - cached.shape[2], position, device=cached.device) % size
    return ring.index_copy_(2, slots, cached)


def write_to_ring(rings: Carried, key: Tensor, value: Tensor, clock: Tensor) -> Tensor:
    """Store the token at position `clock`, and return which slots are filled, [1, size]."""
    size = rings[0].shape[2]
    for ring, new in zip(rings, (key, value), strict=True):
        ring.index_copy_(2, clock[None] % size, new)
    return torch.arange(size, device=clock.device)[None] <= clock


def _extend_in_place(cache: Carried, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Carried]:
    """Copying a whole cache for every token would make full attention a poor baseline.

    So its tensors are the front of larger ones. A third counts how much of those is filled: if
    that is more than this cache holds, another continuation has used the room, and this one copies.
    """
    seen, total = cache[0].shape[2], cache[0].shape[2] + key.shape[2]
    in_place = (
        len(cache) == 3
        and int(cache[2]) == seen
        and total <= cache[0].stride(1) // key.shape[3]
        and cache[2].is_inference() == torch.is_inference_mode_enabled()
    )
    shape, extended = (*key.shape[:2], total, key.shape[3]), []
    for old, new in zip(cache, (key, value), strict=False):
        if in_place:
            longer = old.as_strided(shape, old.stride())
        else:
            longer = new.new_empty(*shape[:2], int(GROWTH * total) + 64, shape[3])[:, :, :total]
            longer[:, :, :seen] = old
        longer[:, :, seen:] = new
        extended.append(longer)
    filled = cache[2].fill_(total) if in_place else torch.tensor(total, device="cpu")
    return extended[0], extended[1], (*extended, filled)
