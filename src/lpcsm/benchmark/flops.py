"""The arithmetic that a model needs, which a Transformer's formula would overstate for ours."""

from lpcsm.config.model import ModelConfig


def forward_flops(config: ModelConfig, vocabulary: int, length: int) -> float:
    """Per token, in a row of `length`: two for each multiply-add in a matrix product.

    Training takes three times as many. Work on masked scores and elementwise work is not counted.
    """
    d, square = config.width, config.width**2
    memories = config.fast_memory + (config.slow_memory != "none")
    context = 1 + bool(memories)

    window = min(config.window or length, length)
    mean_keys = window - window * (window - 1) / (2 * length)
    block = 3 * square + 2 * d * mean_keys
    block += (context + config.predictive_coding) * square + 2 * d * config.feed_forward
    block += 2 * square * (config.fast_memory + memories)
    if config.slow_memory == "vector":
        block += 2 * square / config.chunk
    if config.slow_memory == "associative":
        size = d / config.memory_heads
        block += 2 * square + d * (4 * size + size**2 / config.chunk + config.chunk + 1)
    if config.predictive_coding:
        block += (2 * context + 2 + config.refinements) * square
    if config.mhc:
        block += (config.streams + 1) * d * config.streams * (config.streams + 2)
    return 2 * (config.blocks * block + vocabulary * d)
