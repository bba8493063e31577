"""`model`: the sizes and switches of the network. A variant overrides some of them."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from lpcsm import plugins
from lpcsm.config.base import Count, NonNegative, Positive, Section, Share, validate
from lpcsm.errors import InputError

Periods = Annotated[tuple[Count | None, ...], Field(min_length=1, max_length=16)]
"""In tokens, one for each level of the Continuum Memory System."""


NONE = "none"  # In place of a slow memory or a table.


class Choice(NamedTuple):
    """A mixer or a memory, written as `NAME` or as `{name: NAME, SETTING: VALUE, ...}`."""

    name: str
    settings: dict[str, Any]


def _choices(value: Any) -> list[Choice]:
    """A list gives one for each block in turn, and repeats if there are more blocks."""
    entries = value if isinstance(value, list | tuple) else [value]
    entries = [dict(entry) if isinstance(entry, dict) else {"name": entry} for entry in entries]
    return [Choice(entry.pop("name", None), entry) for entry in entries]


def _known_parts(value: Any) -> Any:
    if not (names := [name for name, _ in _choices(value)]) or not all(
        isinstance(n, str) for n in names
    ):
        raise ValueError("should be a name, a mapping with a `name`, or a list of those")
    try:
        for name in {*names} - {NONE}:
            plugins.find("mixers", name)
    except InputError as error:
        raise ValueError(str(error)) from None
    return value


Parts = Annotated[str | dict[str, Any] | list[str | dict[str, Any]], BeforeValidator(_known_parts)]


class ModelConfig(Section):
    width: Annotated[Count, Field(le=16_384)]
    blocks: Annotated[Count, Field(le=256)]
    heads: Count
    feed_forward: Count
    mixer: Parts = "attention"
    window: Count | None
    key_mix: bool = True
    embedding_std: Positive = 0.02

    fast_memory: bool = True
    slow_memory: Parts = "vector"
    chunk: Count = 64
    novelty: Literal["ont", "gain", "none"] = "ont"
    novelty_gain: NonNegative = 0.5
    memory_heads: Count = 2

    table: Annotated[str | dict[str, Any], BeforeValidator(_known_parts)] = NONE

    predictive_coding: bool = True
    refinements: Count = 2
    sparse_control: bool = True
    channel_groups: Count = 16
    min_ratio: Share = 0.25
    max_ratio: Share = 0.75
    fixed_ratios: tuple[Share, ...] | None = None

    mhc: bool = True
    streams: Annotated[Count, Field(ge=2, le=16)] = 4
    stop_head: bool = True

    cms_periods: Periods = (None,)
    cms_arrangement: Literal["side_by_side", "chained"] = "side_by_side"

    match_size: Literal["blocks", "feed_forward", "none"] = "none"

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def mixer_at(self, block: int) -> Choice:
        return (choices := _choices(self.mixer))[block % len(choices)]

    def memory_at(self, block: int) -> Choice:
        return (choices := _choices(self.slow_memory))[block % len(choices)]

    @property
    def period(self) -> int:
        """After so many blocks, the choices of mixer and memory repeat."""
        return math.lcm(len(_choices(self.mixer)), len(_choices(self.slow_memory)))

    @property
    def mixer_names(self) -> list[str]:
        return sorted({name for name, _ in _choices(self.mixer)})

    @property
    def memory_names(self) -> list[str]:
        return sorted({name for name, _ in _choices(self.slow_memory)} - {NONE})

    @property
    def table_choice(self) -> Choice | None:
        (choice,) = _choices(self.table)
        return None if choice.name == NONE else choice

    @property
    def part_names(self) -> list[str]:
        """The modules under `mixers/` that it uses."""
        table = [self.table_choice.name] if self.table_choice else []
        return self.mixer_names + self.memory_names + table

    @property
    def has_controller(self) -> bool:
        return self.predictive_coding and self.sparse_control

    @property
    def weighs_levels(self) -> bool:
        """Whether CMS levels are summed with learned weights."""
        return len(self.cms_periods) > 1 and self.cms_arrangement == "side_by_side"

    def can_have_levels(self, count: int) -> bool:
        """A trained model keeps its CMS levels, but a single one can be cut into any number."""
        return len(self.cms_periods) in (1, count)

    def override(self, changes: dict[str, object], key: str = "model") -> Self:
        return validate(type(self), self.model_dump() | changes, key)

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice heads, for rotary positions")
        if NONE in self.mixer_names:
            raise ValueError("every block needs a mixer")
        if "associative" in self.memory_names and self.width % self.memory_heads:
            raise ValueError("width must be a multiple of memory_heads")
        if self.has_controller and self.width % self.channel_groups:
            raise ValueError("width must be a multiple of channel_groups")
        if self.feed_forward < len(self.cms_periods):
            raise ValueError("feed_forward must have a hidden unit for each of cms_periods")
        if self.min_ratio >= self.max_ratio:
            raise ValueError("min_ratio must be below max_ratio")
        if self.fixed_ratios is not None and len(self.fixed_ratios) != self.blocks:
            raise ValueError("fixed_ratios needs one ratio for each block")
        return self
