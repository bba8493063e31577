"""The delayed-identifier probe: what a model recalls, beyond what it could guess."""

from collections.abc import Iterator
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from lpcsm.config.probe import Condition, ProbeConfig
from lpcsm.data.token_files import Tokens
from lpcsm.data.tokenizer import END
from lpcsm.model.language_model import LanguageModel
from lpcsm.ops.precision import widen
from lpcsm.recall.prompts import Cell, Prompts, build_prompts
from lpcsm.training.device import autocast, in_pieces

GROUP = 20  # Prompts that share a length.
CACHED_TOKENS = 2**17  # Full attention keeps every token, so it reads fewer prompts at once.

Row = dict[str, str | float | None]


def run_probe(model: LanguageModel, text: Tokens, config: ProbeConfig) -> list[Row]:
    """A row for each gap, number of identifiers and condition. `text` must be held out."""
    text = text[text != END]
    cells = [Cell(gap, count, "standard") for count in config.identifiers for gap in config.gaps]
    asked = [condition for condition in config.conditions if condition != "standard"]
    if model.config.slow_memory == "none" and "wiped" in asked:
        asked.remove("wiped")
    cells += [Cell(gap, 1, condition) for condition in asked for gap in config.gaps]
    progress = tqdm(cells, "probe", unit="cell", leave=False, disable=None)
    return [row for cell in progress for row in _score_cell(model, text, cell, config)]


def _score_cell(
    model: LanguageModel, text: Tokens, cell: Cell, config: ProbeConfig
) -> Iterator[Row]:
    # The condition is no part of the seed, so that `wiped` asks the very prompts of `standard`.
    random = Random(repr((config.seed, cell.gap, cell.identifiers)))
    scores = []
    for start in range(0, config.prompts, GROUP):
        count = min(GROUP, config.prompts - start)
        prompts = build_prompts(model.tokenizer, text, cell, count, random)
        if prompts is None:
            return
        scores.append(score_prompts(model, prompts, cell.condition))
    key_ce, control_ce, exact, control_exact, size, _ = torch.cat(scores, 1).double().cpu().numpy()
    yield cell._asdict() | {
        "prompts": config.prompts,
        "key_ce": key_ce.mean(),
        "control_ce": control_ce.mean(),
        "gain_error": (control_ce - key_ce).std(ddof=1) / np.sqrt(config.prompts),
        "exact_match": exact.mean(),
        "control_exact_match": control_exact.mean(),
        "state_bytes": round(size.mean()),
        "attention_reach": model.config.attention_reach,
        "trained_length": model.trained_length,
    }


def score_prompts(model: LanguageModel, prompts: Prompts, condition: Condition) -> Tensor:
    """[6, prompts]: cross-entropy a symbol, exact match and state size, each with its control's."""
    stated, control, question, answer_at = (torch.from_numpy(x).to(model.device) for x in prompts)
    contexts = torch.cat([stated, control])
    rows = len(contexts) if model.config.window else max(1, CACHED_TOKENS // contexts.shape[1])
    parts = (x.split(rows) for x in (contexts, question.repeat(2, 1), answer_at.repeat(2, 1)))
    scores = [_ask(model, condition == "wiped", *part) for part in zip(*parts, strict=True)]
    return torch.cat(scores, 1).view(6, -1)


@torch.inference_mode()
def _ask(
    model: LanguageModel, wipe: bool, context: Tensor, question: Tensor, answer_at: Tensor
) -> Tensor:
    state = model.start(context.shape[1] + question.shape[1])
    with autocast(model.device):
        for piece in in_pieces(context):
            state = model(piece, state).state
        logits = model(question, state.without_slow_memory() if wipe else state).logits
    logits = widen(logits.take_along_dim(answer_at[..., None] - 1, 1))
    answer = question.gather(1, answer_at)
    cross_entropy = F.cross_entropy(logits.mT, answer, reduction="none").mean(1)
    size = torch.full_like(cross_entropy, state.nbytes / len(context))
    return torch.stack([cross_entropy, (logits.argmax(-1) == answer).all(1), size])
