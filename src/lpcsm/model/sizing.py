"""Give a variant as many parameters as the model that it is compared with."""

from lpcsm.config.model import ModelConfig
from lpcsm.errors import InputError
from lpcsm.model.block import Block
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.uninitialised import uninitialised


def parameters_of(config: ModelConfig, vocabulary: int) -> int:
    with uninitialised():
        shallow = LanguageModel(config.override({"blocks": 1, "fixed_ratios": None}), vocabulary=1)
    rest = (config.blocks - 1) * _block_parameters(config) + (vocabulary - 1) * config.width
    return count_parameters(shallow) + rest


def _block_parameters(config: ModelConfig) -> int:
    with uninitialised():
        return count_parameters(Block(config, 0))


def match_size(variant: ModelConfig, base: ModelConfig) -> ModelConfig:
    """Follow `variant.match_size`: choose its depth if it may, then its feed-forward width."""
    if variant.match_size == "none":
        return variant
    wanted = base.blocks * _block_parameters(base)
    per_block = _block_parameters(variant)
    blocks = max(1, round(wanted / per_block)) if variant.match_size == "blocks" else variant.blocks
    hidden = variant.feed_forward + (wanted / blocks - per_block) / (2 * variant.width)
    step = max(1, variant.width // 12)  # 64 at width 768, which suits a GPU's matrix units.
    step = 1 << (step.bit_length() - 1)
    if hidden < step:
        raise InputError("match_size: the variant is too large even with no feed-forward layer")
    sizes = {"blocks": blocks, "feed_forward": step * round(hidden / step), "match_size": "none"}
    return variant.override(sizes)
