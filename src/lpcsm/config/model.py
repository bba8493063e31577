"""`model`: the sizes and switches of the network. A variant overrides some of them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lpcsm.config.base import Count, NonNegative, Positive, Section, Share, validate

Periods = Annotated[tuple[Count | None, ...], Field(min_length=1, max_length=16)]
"""In tokens, one for each level of the Continuum Memory System."""


def _known_memory(name: str) -> str:
    """Each `model/NAME_memory.py` is a choice, so a new memory takes one module and no list."""
    modules = (Path(__file__).parents[1] / "model").glob("*_memory.py")
    known = sorted({path.stem.removesuffix("_memory") for path in modules} - {"fast"} | {"none"})
    if name not in known:
        raise ValueError(f"should be one of {', '.join(known)}")
    return name


class ModelConfig(Section):
    width: Annotated[Count, Field(le=16_384)]
    blocks: Annotated[Count, Field(le=256)]
    heads: Count
    feed_forward: Count
    window: Count | None
    key_mix: bool = True
    embedding_std: Positive = 0.02

    fast_memory: bool = True
    slow_memory: Annotated[str, AfterValidator(_known_memory)] = "vector"
    chunk: Count = 64
    novelty: Literal["ont", "gain", "none"] = "ont"
    novelty_gain: NonNegative = 0.5
    memory_heads: Count = 2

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

    @property
    def attention_reach(self) -> int | None:
        """No token farther back than this can matter through attention alone."""
        return None if self.window is None else self.blocks * self.window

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
        if self.slow_memory == "associative" and self.width % self.memory_heads:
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
