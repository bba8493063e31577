"""A model's size and arithmetic, from its config; and variants of the size of their control."""

from functools import cache

from lpcsm.config.model import ModelConfig
from lpcsm.errors import InputError
from lpcsm.model.block import Block
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.uninitialised import uninitialised


@cache
def _one_of_each_block(config: ModelConfig) -> list[Block]:
    with uninitialised():
        unfixed = config.override({"fixed_ratios": None})
        # On the meta device they keep their shapes and hold no memory.
        return [Block(unfixed, index).to("meta") for index in range(config.period)]


def blocks_of(config: ModelConfig, count: int | None = None) -> list[Block]:
    """The model's blocks, or the first `count` that it would have. They have no weights."""
    kinds = _one_of_each_block(config)
    return [kinds[index % len(kinds)] for index in range(count or config.blocks)]


@cache
def _shallow(config: ModelConfig) -> LanguageModel:
    with uninitialised():
        one_block = config.override({"blocks": 1, "fixed_ratios": None})
        return LanguageModel(one_block, vocabulary=1).to("meta")


def parameters_of(config: ModelConfig, vocabulary: int) -> int:
    later_blocks = sum(map(count_parameters, blocks_of(config)[1:]))
    return count_parameters(_shallow(config)) + later_blocks + (vocabulary - 1) * config.width


def forward_flops(config: ModelConfig, vocabulary: int, length: int) -> float:
    """Per token, in a row of `length`. Training takes three times as many."""
    table = _shallow(config).table
    lookups = table.flops(length) if table else 0
    return (
        sum(block.flops(length) for block in blocks_of(config))
        + lookups
        + 2 * vocabulary * config.width
    )


def has_growing_state(config: ModelConfig) -> bool:
    return any(block.mixer.reach is None for block in blocks_of(config))


def match_size(variant: ModelConfig, base: ModelConfig) -> ModelConfig:
    """Follow `variant.match_size`: choose its depth if it may, then its feed-forward width."""
    if variant.match_size == "none":
        return variant
    wanted, blocks = sum(map(count_parameters, blocks_of(base))), variant.blocks
    if variant.match_size == "blocks":
        period = sum(map(count_parameters, blocks_of(variant, variant.period)))
        blocks = max(1, round(wanted / period * variant.period))
    lacking = wanted - sum(map(count_parameters, blocks_of(variant, blocks)))
    hidden = variant.feed_forward + lacking / blocks / (2 * variant.width)
    step = max(1, variant.width // 12)  # 64 at width 768, which suits a GPU's matrix units.
    step = 1 << (step.bit_length() - 1)
    if hidden < step:
        raise InputError("match_size: the variant is too large even with no feed-forward layer")
    sizes = {"blocks": blocks, "feed_forward": step * round(hidden / step), "match_size": "none"}
    return variant.override(sizes)
