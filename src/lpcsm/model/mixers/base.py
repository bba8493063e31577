"""What a mixer or a memory provides, and how one is built from its name."""

from typing import Any, ClassVar, TypeVar

from torch import Tensor, nn

from lpcsm import plugins
from lpcsm.config.base import Section, validate
from lpcsm.config.model import Choice, ModelConfig
from lpcsm.errors import InputError
from lpcsm.model.parts import Carried, matrix_flops


class Part(nn.Module):
    """Its state is a tuple of tensors, each with the batch first; at the start, it is None."""

    Settings: ClassVar[type[Section]] = Section
    reads_tokens = True  # Whether it may use `place.tokens`, which embeddings alone do not give.

    def __init__(self, config: ModelConfig, settings: Any) -> None:
        super().__init__()

    def flops(self, length: int) -> float:
        """A token's, in a row of `length`: two for each multiply-add in a matrix product."""
        return matrix_flops(self)


class Mixer(Part):
    """`forward(h, carried, place)` gives [batch, length, `width`] and the new state."""

    reach: int | None = 0  # Tokens that it sees directly, not through a summary; None is all.

    def __init__(self, config: ModelConfig, settings: Any) -> None:
        super().__init__(config, settings)
        self.width = config.width

    def fixed_state(self, carried: Carried, position: int, room: int) -> Carried:
        """A copy whose shapes stay the same for `room` more tokens, as a CUDA graph needs."""
        return tuple(x.clone() for x in carried)


class SlowMemory(Part):
    """`forward(h, fast, carried, place)` gives [batch, length, width], the state and signals."""


class Table(Part):
    """A memory of the text itself, beside the blocks, that offers tokens to copy.

    `forward(hidden, embedding, tokens, carried)` gives two functions, for the `Copies` and for
    the new state. Neither is called unless it is needed.
    """

    def remember(self, tokens: Tensor) -> Carried:
        """The state after `tokens`, which the blocks have not read."""
        raise NotImplementedError


P = TypeVar("P", bound=Part)


def build(kind: type[P], choice: Choice, config: ModelConfig) -> P:
    module = plugins.load("mixers", choice.name)
    own = (x for x in vars(module).values() if getattr(x, "__module__", None) == module.__name__)
    classes = [x for x in own if isinstance(x, type) and issubclass(x, kind)]
    if len(classes) != 1:
        raise InputError(
            f"{choice.name!r} should define one subclass of {kind.__name__}, not {len(classes)}. "
            "`mixer` takes a Mixer, `slow_memory` a SlowMemory, and `table` a Table"
        )
    return classes[0](config, validate(classes[0].Settings, choice.settings, choice.name))
