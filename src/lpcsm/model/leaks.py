"""Refuse a model that sees what it must not: its losses would be wonderful and false."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from lpcsm.config.model import NONE, ModelConfig
from lpcsm.errors import InputError
from lpcsm.model.language_model import LanguageModel

VOCABULARY, LENGTH = 50, 141  # Longer than two of the chunks that a mixer is likely to use.
CUTS = (1, 2, 7, 32, 63, 65, 128, 140)
# As shares of the largest logit. A split adds up in another order, while the others do not.
LEAK_LIMIT, SPLIT_LIMIT = 1e-5, 2e-3


def require_no_leak(config: ModelConfig) -> None:
    if not (fault := _fault(config)):
        return
    for name, alone in _parts_alone(config):
        if found := _fault(alone):
            raise InputError(f"{name} is refused: {found}")
    raise InputError(f"the model is refused: {fault}")


def _parts_alone(config: ModelConfig) -> Iterator[tuple[str, ModelConfig]]:
    """Each mixer with no memory, then each memory beside mixers that passed, then the table."""
    for kind, key, choose in (
        ("mixer", "mixer", config.mixer_at),
        ("memory", "slow_memory", config.memory_at),
    ):
        for name, settings in map(choose, range(config.period)):
            changes = {"slow_memory": NONE, "table": NONE, key: {"name": name} | settings}
            yield f"the {kind} `{name}`", config.override(dict(changes))
    if config.table_choice:
        yield f"the table `{config.table_choice.name}`", config


def _fault(config: ModelConfig) -> str:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        model, tokens = _random_model(config), torch.randint(VOCABULARY, (2, LENGTH))
        others = (tokens + 1) % VOCABULARY
        whole = _logits(model, tokens)

        def differs(logits: Tensor, expected: Tensor, limit: float) -> bool:
            return not (logits - expected).abs().max() <= limit * expected.abs().max()

        if not whole.isfinite().all():
            return "its output is not finite with random weights"
        for cut in CUTS:
            changed = _logits(model, torch.cat([tokens[:, :cut], others[:, cut:]], 1))
            if differs(changed[:, :cut], whole[:, :cut], LEAK_LIMIT):
                return "it is not causal: a token's logits change when later tokens do"
        if differs(_logits(model, torch.stack([tokens[0], others[1]]))[0], whole[0], LEAK_LIMIT):
            return "its rows are not independent: one row's logits change when another row does"

        state, pieces = None, []
        with torch.no_grad():
            for start, stop in pairwise((0, *CUTS, LENGTH)):
                state = (output := model.eval()(tokens[:, start:stop], state)).state
                pieces.append(output.logits)
            if differs(torch.cat(pieces, 1), model(tokens).logits, SPLIT_LIMIT):
                return "its state is incomplete: reading in pieces does not give the whole's logits"
    return ""


def _logits(model: LanguageModel, tokens: Tensor) -> Tensor:
    """As in training, with gradients on, and with the same draws for any dropout."""
    torch.default_generator.manual_seed(1)
    return model(tokens).logits.detach()


def _random_model(config: ModelConfig) -> LanguageModel:
    """Every weight is random, since outputs that start at zero would pass any check."""
    small = {
        "blocks": config.period,
        "window": config.window and min(config.window, 11),
        "chunk": min(config.chunk, 5),
        "min_ratio": 0.999,  # Or rounding could change which channels sparse control keeps.
        "max_ratio": 1.0,
        "fixed_ratios": None,
    }
    model = LanguageModel(config.override(dict(small)), VOCABULARY)
    for parameter in model.parameters():
        parameter.data.normal_(std=parameter.shape[-1] ** -0.5 if parameter.ndim > 1 else 0.7)
    return model
