"""The levels of a configured model together with its optimizers."""

import math
from collections.abc import Iterator, Sequence

from lpcsm.config.model import ModelConfig
from lpcsm.config.train import OptimizerConfig
from lpcsm.nested.levels import Component, order_levels


def ladder(
    model: ModelConfig,
    optimizer: OptimizerConfig,
    batch_tokens: int,
    test_time_periods: Sequence[int | None] = (),
) -> list[list[Component]]:
    """Frequencies are updates a token."""
    components = [*_in_context(model)]
    for period in dict.fromkeys(filter(None, test_time_periods)):
        components.append(Component(f"CMS level {period:,} (test time)", 1 / period))
    components += _trained("weights", batch_tokens, optimizer, has_vectors=True)
    for period in dict.fromkeys(filter(None, model.cms_periods)):
        components += _trained(f"CMS level {period:,}", period, optimizer, model.weighs_levels)
    return order_levels(components)


def describe_period(frequency: float) -> str:
    if frequency == math.inf:
        return "anew for each query"
    return "every token" if frequency == 1 else f"every {round(1 / frequency):,} tokens"


def _in_context(model: ModelConfig) -> Iterator[Component]:
    for name in model.mixer_names:  # All but attention keep a state that each token updates.
        yield Component(name, math.inf if name == "attention" else 1)
    if model.table_choice:
        yield Component(model.table_choice.name, 1)
    if model.fast_memory:
        yield Component("fast memory", 1)
    for name in model.memory_names:
        summarises = model.fast_memory and name == "vector"
        yield Component(f"{name} memory", 1 / model.chunk, ("fast memory",) * summarises)


def _trained(
    name: str, period: int, optimizer: OptimizerConfig, has_vectors: bool
) -> list[Component]:
    """Some weights, and what their optimizers remember of their gradients."""
    moments = []
    if optimizer.matrices == "muon" and optimizer.momentum:
        moments += ["Muon momentum"]
    if optimizer.matrices == "adamw" or has_vectors:
        moments += ["AdamW mean", "AdamW variance"]
    names = tuple(f"{moment} of {name}" for moment in moments)
    return [*(Component(n, 1 / period) for n in names), Component(name, 1 / period, names)]
