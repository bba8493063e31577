"""The model that a training stage starts from."""

import torch

from lpcsm.data.tokenizer_kinds import read_tokenizer
from lpcsm.layout import BASE, TOKENIZER
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.leaks import require_no_leak
from lpcsm.model.sizing import match_size
from pipeline.stage import Stage


def initial_model(stage: Stage, seed: int, init_seed: int) -> LanguageModel:
    if stage.parent is not None:
        return checkpoint.load(stage.parent)
    config = match_size(stage.model_config(stage.cell.variant), stage.model_config(BASE))
    require_no_leak(config)
    tokenizer = read_tokenizer(TOKENIZER.read_bytes())
    # Odd and near 2³² / φ, which spreads small values of `init_seed` far from any small seed.
    torch.manual_seed((seed + 0x9E3779B1 * init_seed) % 2**32)
    model = LanguageModel(config, len(tokenizer), tokenizer.end)
    model.tokenizer = tokenizer
    return model
