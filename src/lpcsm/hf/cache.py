"""A `transformers` cache as a state that no call changes."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor
from transformers.cache_utils import Cache


@dataclass(frozen=True)
class Context:
    tokens: Tensor  # [batch, length]: all that has been read.
    cache: Cache | None  # Without one, each call reads `tokens` again.

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in _tensors(self.cache)) or self.tokens.nbytes

    def cache_to_update(self) -> Any:
        """A copy, as models write to their caches."""
        return self._copied(Tensor.clone)

    def detach(self) -> Self:
        return type(self)(self.tokens, self._copied(Tensor.detach))

    def select(self, rows: Tensor) -> Self:
        rows, cache = rows.to(self.tokens.device), self.cache_to_update()
        if cache is not None:
            cache.reorder_cache(rows)
        return type(self)(self.tokens[rows], cache)

    def _copied(self, change: Callable[[Tensor], Tensor]) -> Any:
        return deepcopy(self.cache, {id(x): change(x) for x in _tensors(self.cache)})


def _tensors(value: object) -> Iterator[Tensor]:
    """Each kind of layer keeps its tensors under names of its own."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)
    elif type(value).__module__.startswith("transformers.") and hasattr(value, "__dict__"):
        yield from _tensors(vars(value))
