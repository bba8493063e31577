"""What scoring, probing and test-time training need of a model, ours or anyone's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from lpcsm.data.tokenizer import Tokenizer


class Carry(Protocol):
    """A model's state. No call changes one, so it can be continued in several ways."""

    @property
    def nbytes(self) -> int: ...

    def select(self, rows: Tensor) -> Self: ...

    def detach(self) -> Self: ...


class Predictor(nn.Module, ABC):
    """`model(tokens, state=None)` gives `.logits`, `.losses(targets)`, `.hidden` and `.state`."""

    tokenizer: Tokenizer  # Set on every model that is trained or loaded.
    trained_length: int  # The longest rows that it was trained on.
    embedding: Tensor  # [vocabulary, width]
    end: int  # The token after a document.
    opener: int  # The token before one.

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @property
    @abstractmethod
    def attention_reach(self) -> int | None:
        """No token farther back can matter through the mixers' direct view; None is all."""

    @property
    @abstractmethod
    def window(self) -> int | None:
        """The most that one block's mixer sees directly; None is all."""

    @property
    @abstractmethod
    def has_bounded_state(self) -> bool:
        """If not, it reads a long document in windows of `trained_length`."""

    @property
    @abstractmethod
    def has_slow_memory(self) -> bool:
        """Whether its state has a part that the probe can wipe."""

    @property
    @abstractmethod
    def piece_tokens(self) -> int:
        """How many tokens, over all rows, to give one call."""

    @property
    @abstractmethod
    def level_count(self) -> int:
        """Of CMS levels in a feed-forward layer."""

    @abstractmethod
    def rows_at_once(self, length: int) -> int:
        """How many texts of this length it can hold the state of."""

    @abstractmethod
    def read(self, context: Tensor, following: int) -> Any:
        """The state after all that it can take in of `context`, with room for more tokens."""

    @abstractmethod
    def with_levels(self, periods: Sequence[int | None]) -> Self:
        """A copy that computes the same, with a CMS level for each period.

        The matrices of level N have `.levels.N.` in their names.
        """
