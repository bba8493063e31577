"""What a model carries from one call to the next, and where a call stands in its sequence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lpcsm.config.model import ModelConfig
from lpcsm.model.parts import Carried

ROTARY_BASE = 10_000.0

BlockState = dict[str, Carried]


@dataclass(frozen=True)
class State:
    """No call changes a state, so one state can be continued in several ways."""

    position: int = 0
    blocks: tuple[BlockState, ...] = ()
    stretch: float = 1.0
    """Rescales rotary positions, for a text this many times as long as those trained on."""
    clock: Tensor | None = None
    """Only in a `GraphedDecoder`: the position on the device. Its attention caches are rings."""
    table: Carried = ()

    @property
    def tensors(self) -> list[Tensor]:
        carried = [x for block in self.blocks for name in sorted(block) for x in block[name]]
        return [*carried, *self.table] + ([] if self.clock is None else [self.clock])

    def after(self, length: int, blocks: tuple[BlockState, ...], table: Carried) -> Self:
        clock = None if self.clock is None else self.clock + length
        return replace(
            self, position=self.position + length, blocks=blocks, clock=clock, table=table
        )

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self.tensors if x.ndim)  # Not the counters.

    def select(self, rows: Tensor) -> Self:
        """The state of the given rows of the batch, which may repeat."""
        return self._map(lambda x: x[rows.to(x.device)])

    def detach(self) -> Self:
        return self._map(Tensor.detach)

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        blocks = (
            {name: tuple(change(x) for x in part if x.ndim) for name, part in block.items()}
            for block in self.blocks
        )
        return replace(self, blocks=tuple(blocks), table=tuple(map(change, self.table)))

    def without_slow_memory(self) -> Self:
        blocks = ({k: v for k, v in block.items() if k != "slow"} for block in self.blocks)
        return replace(self, blocks=tuple(blocks), table=())


class Place(NamedTuple):
    tokens: Tensor  # [batch, length]
    cos: Tensor  # [length, 1, head size]
    sin: Tensor
    offset: int  # Tokens of the open chunk that earlier calls have read.
    clock: Tensor | None  # As in `State`.


def locate(tokens: Tensor, state: State, config: ModelConfig, dtype: torch.dtype) -> Place:
    half = config.width // config.heads // 2
    # float32 angles would be wrong by a tenth of a radian at a million tokens.
    pairs, positions = (
        torch.arange(n, dtype=torch.float64, device=tokens.device) for n in (half, tokens.shape[1])
    )
    # NTK scaling: the slowest pair turns `stretch` times slower, and the fastest as before.
    slowing = math.log(ROTARY_BASE) / half + math.log(state.stretch) / max(1, half - 1)
    start = state.position if state.clock is None else state.clock
    angles = (start + positions)[:, None, None] * (-slowing * pairs).exp()
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    offset = state.position % config.chunk
    return Place(tokens, torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1), offset, state.clock)
