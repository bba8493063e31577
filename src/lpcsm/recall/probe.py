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
from lpcsm.model.state import State
from lpcsm.ops.precision import widen
from lpcsm.recall.identifiers import SYMBOLS
from lpcsm.recall.prompts import Cell, Prompts, build_prompts
from lpcsm.runtime.device import in_pieces
from lpcsm.runtime.fast_paths import autocast

GROUP = 20  # Prompts that share a length.
CACHED_TOKENS = 2**17  # Full attention keeps every token, so it reads fewer prompts at once.

Row = dict[str, str | float | None]


def run_probe(model: LanguageModel, text: Tokens, config: ProbeConfig) -> list[Row]:
    """A row for each gap, number of identifiers and condition. `text` must be held out."""
    text = text[text != END]
    progress = tqdm(list_cells(config), "probe", unit="cell", leave=False, disable=None)
    return [row for cell in progress for row in _score_cell(model, text, cell, config)]


def list_cells(config: ProbeConfig) -> list[Cell]:
    """Those with prompts of their own: `wiped` asks again after the very text of `standard`."""
    cells = [Cell(gap, count, "standard") for count in config.identifiers for gap in config.gaps]
    others = [name for name in config.conditions if name not in ("standard", "wiped")]
    return cells + [Cell(gap, 1, n) for n in others for gap in config.condition_gaps or config.gaps]


def _score_cell(
    model: LanguageModel, text: Tokens, cell: Cell, config: ProbeConfig
) -> Iterator[Row]:
    conditions = [cell.condition]
    if cell == Cell(cell.gap, min(config.identifiers), "standard") and "wiped" in config.conditions:
        conditions += ["wiped"] if model.config.memory_names else []
    random = Random(repr((config.seed, cell.gap, cell.identifiers)))
    groups, distance = [], 0
    for start in range(0, config.prompts, GROUP):
        count = min(GROUP, config.prompts - start)
        prompts = build_prompts(model.tokenizer, text, cell, count, random)
        if prompts is None:
            return
        distance = max(distance, cell.gap + int(prompts.answer_at[:, 0].max()) + SYMBOLS)
        groups.append(_score_prompts(model, prompts, conditions))
    scores = torch.cat(groups, -1).double().cpu().numpy()
    for condition, (cross_entropy, exact, size) in zip(conditions, scores, strict=True):
        key_ce, control_ce = cross_entropy
        yield cell._asdict() | {
            "condition": condition,
            "prompts": config.prompts,
            "key_ce": float(key_ce.mean()),
            "control_ce": float(control_ce.mean()),
            "gain_error": float((control_ce - key_ce).std(ddof=1) / np.sqrt(config.prompts)),
            "exact_match": float(exact[0].mean()),
            "control_exact_match": float(exact[1].mean()),
            "state_bytes": round(size.mean()),
            "distance": distance,  # The farthest that any symbol must be copied from.
            "window": model.window,
            "attention_reach": model.attention_reach,
            "trained_length": model.trained_length,
        }


def _score_prompts(model: LanguageModel, prompts: Prompts, conditions: list[Condition]) -> Tensor:
    """[conditions, measures, 2, prompts]: each of `_ask`'s measures, and then its control's."""
    stated, control, question, answer_at = (torch.from_numpy(x).to(model.device) for x in prompts)
    contexts = torch.cat([stated, control])
    rows = len(contexts) if model.has_bounded_state else max(1, CACHED_TOKENS // contexts.shape[1])
    parts = (x.split(rows) for x in (contexts, question.repeat(2, 1), answer_at.repeat(2, 1)))
    scores = []
    with torch.inference_mode(), autocast(model.device):
        for context, *asked in zip(*parts, strict=True):
            state = model.start(context.shape[1] + question.shape[1])
            for piece in in_pieces(context):
                state = model(piece, state).state
            states = (state.without_slow_memory() if c == "wiped" else state for c in conditions)
            scores.append(torch.stack([_ask(model, each, *asked) for each in states]))
    return torch.cat(scores, -1).unflatten(-1, (2, -1))


def _ask(model: LanguageModel, state: State, question: Tensor, answer_at: Tensor) -> Tensor:
    """[3, prompts]: cross-entropy a symbol, exact match, and the bytes of one prompt's state."""
    logits = widen(model(question, state).logits.take_along_dim(answer_at[..., None] - 1, 1))
    answer = question.gather(1, answer_at)
    cross_entropy = F.cross_entropy(logits.mT, answer, reduction="none").mean(1)
    size = torch.full_like(cross_entropy, state.nbytes / len(question))
    return torch.stack([cross_entropy, (logits.argmax(-1) == answer).all(1), size])
