"""Tokens in, logits out: one forward pass serves training, scoring and generation."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Self, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lpcsm.config.model import ModelConfig
from lpcsm.data.tokenizer import END
from lpcsm.errors import InputError
from lpcsm.model.block import Block
from lpcsm.model.mhc import StreamEnds
from lpcsm.model.mixers.base import Table, build
from lpcsm.model.output import Output
from lpcsm.model.parts import Signals
from lpcsm.model.predictor import Predictor
from lpcsm.model.splitting import cut_into_levels
from lpcsm.model.state import BlockState, Place, State, locate
from lpcsm.ops.norm import rms_norm
from lpcsm.ops.precision import matmul_dtype
from lpcsm.runtime.compiler import Compile, uncompiled
from lpcsm.runtime.device import PIECE_TOKENS, in_pieces

# Tokens in the texts whose states are held at once. Full attention keeps far more than a table.
CACHED_TOKENS, TABLED_TOKENS = 2**17, 2**22


class LanguageModel(Predictor):
    def __init__(self, config: ModelConfig, vocabulary: int, end: int = END) -> None:
        super().__init__()
        self.config, self.trained_length = config, 0
        self.end = self.opener = end
        self.embedding = nn.Parameter(config.embedding_std * torch.randn(vocabulary, config.width))
        self.ends = StreamEnds(config) if config.mhc else None
        self.blocks = nn.ModuleList(Block(config, index) for index in range(config.blocks))
        self.output_gain = nn.Parameter(
            torch.full((config.width,), _first_gain(config, vocabulary))
        )
        self.stop_head = StopHead(config.width) if config.stop_head else None
        self.table = build(Table, config.table_choice, config) if config.table_choice else None

    @property
    def attention_reach(self) -> int | None:
        reaches = [cast(Block, block).mixer.reach for block in self.blocks]
        return None if None in reaches else sum(filter(None, reaches))

    @property
    def window(self) -> int | None:
        reaches = [cast(Block, block).mixer.reach for block in self.blocks]
        return None if None in reaches else max(filter(None, reaches), default=0)

    @property
    def has_bounded_state(self) -> bool:
        return self.attention_reach is not None

    @property
    def has_slow_memory(self) -> bool:
        return bool(self.config.memory_names or self.config.table_choice)

    @property
    def piece_tokens(self) -> int:
        return PIECE_TOKENS[self.device.type]

    @property
    def level_count(self) -> int:
        return len(self.config.cms_periods)

    def rows_at_once(self, length: int) -> int:
        return max(1, (TABLED_TOKENS if self.has_bounded_state else CACHED_TOKENS) // length)

    def with_levels(self, periods: Sequence[int | None]) -> Self:
        copy = deepcopy(self)
        copy.config = cut_into_levels(copy.blocks, self.config, periods)
        return copy

    def read(self, context: Tensor, following: int) -> State:
        state = self.start(context.shape[1] + following)
        for piece in in_pieces(context):
            state = self(piece, state).state
        return state

    def start(self, length: int) -> State:
        """The state in which to begin `length` tokens: it fits full attention to longer texts."""
        if not self.has_bounded_state and 0 < self.trained_length < length:
            return State(stretch=length / self.trained_length)
        return State()

    def forward(
        self,
        tokens: Tensor,
        state: State | None = None,
        *,
        keep_state: bool = True,
        compile: Compile = uncompiled,
        embedded: Tensor | None = None,
    ) -> Output:
        """Read `tokens`, [batch, length], after whatever `state` has read.

        Training needs no new state. It compiles block by block, so that all share one graph.
        `embedded`, [batch, length, width], stands in for the tokens' embeddings.
        """
        if tokens.ndim != 2 or not tokens.numel():
            raise InputError(f"tokens must be [batch, length] and not empty: {list(tokens.shape)}")
        dtype = self.output_gain.dtype
        if dtype.itemsize < 4 and not torch.is_autocast_enabled(self.device.type):
            # Recurrences stay in float32, and autocast reconciles them with half-precision weights.
            with torch.autocast(self.device.type, dtype):
                return self.forward(tokens, state, keep_state=keep_state, embedded=embedded)
        state = state or State()
        place = locate(tokens, state, self.config, torch.promote_types(dtype, torch.float32))
        x = F.embedding(tokens, self.embedding) if embedded is None else embedded
        x = x.to(matmul_dtype(x))  # In bfloat16, the streams cost half the memory traffic.
        if self.ends is not None:
            x = compile(self.ends.lift)(x)
        carried, measured = [], []
        for index, block in enumerate(self.blocks):
            before = state.blocks[index] if state.blocks else {}
            x, block_state, signals = compile(_run_block)(block, x, before, place, keep_state)
            carried.append(block_state)
            measured.append(signals)
        hidden = compile(self._read_out)(x)
        find_copies, table = None, ()
        if self.table is not None:
            find_copies, table_state = self.table(hidden, self.embedding, tokens, state.table)
            table = table_state() if keep_state else ()
        return Output(
            hidden=hidden,
            embedding=self.embedding,
            stop_logits=None if self.stop_head is None else self.stop_head(hidden),
            signals=_by_block(measured),
            state=state.after(tokens.shape[1], tuple(carried), table),
            find_copies=find_copies,
        )

    def _read_out(self, x: Tensor) -> Tensor:
        return rms_norm(x if self.ends is None else self.ends.merge(x)) * self.output_gain


def _run_block(
    block: nn.Module, x: Tensor, state: BlockState, place: Place, keep_state: bool
) -> tuple[Tensor, BlockState, Signals]:
    x, state, signals = block(x, state, place)
    return x, state if keep_state else {}, signals


def _by_block(measured: list[Signals]) -> Signals:
    """Where blocks differ, a signal is that of the blocks which give it as the first one does."""
    shapes = {name: x.shape for signals in reversed(measured) for name, x in signals.items()}
    return {
        name: torch.stack([of[name] for of in measured if name in of and of[name].shape == shape])
        for name, shape in shapes.items()
    }


def _first_gain(config: ModelConfig, vocabulary: int) -> float:
    """The output gain with which a fresh model's guess is close to uniform.

    Its blocks add nothing yet, so with tied embeddings the logit of the input token is
    `gain * std * width`, and the others have a deviation of `gain * std * sqrt(width)`.
    """
    own_logit = max(1.0, math.log(vocabulary / 100))  # Gives the input token about 1%.
    deviation = 0.25  # Costs half its square, in nats.
    limit = min(own_logit / config.width, deviation / math.sqrt(config.width))
    return min(1.0, limit / config.embedding_std)


class StopHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width))
        self.bias = nn.Parameter(torch.tensor([-6.0]))  # Few tokens end a document.

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden @ self.weight + self.bias


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
