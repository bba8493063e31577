"""Give a variant as many parameters as the model that it is compared with."""

from lpcsm.config.model import ModelConfig
from lpcsm.errors import InputError
from lpcsm.model.block import Block
from lpcsm.model.language_model import count_parameters


def match_size(variant: ModelConfig, base: ModelConfig) -> ModelConfig:
    """Follow `variant.match_size`: choose its depth if it may, then its feed-forward width."""
    if variant.match_size == "none":
        return variant
    wanted = base.blocks * count_parameters(Block(base, 0))
    per_block = count_parameters(Block(variant, 0))
    blocks = max(1, round(wanted / per_block)) if variant.match_size == "blocks" else variant.blocks
    hidden = variant.feed_forward + (wanted / blocks - per_block) / (2 * variant.width)
    step = max(1, variant.width // 12)  # 64 at width 768, which suits a GPU's matrix units.
    step = 1 << (step.bit_length() - 1)
    if hidden < step:
        raise InputError("match_size: the variant is too large even with no feed-forward layer")
    sizes = {"blocks": blocks, "feed_forward": step * round(hidden / step), "match_size": "none"}
    return variant.override(sizes)
