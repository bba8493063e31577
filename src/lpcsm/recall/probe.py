"""The delayed-identifier probe: what a model recalls, beyond what it could guess."""

from collections.abc import Iterator
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from lpcsm.config.conditions import Condition
from lpcsm.config.probe import ProbeConfig
from lpcsm.data.token_files import Tokens
from lpcsm.model.predictor import Carry, Predictor
from lpcsm.ops.precision import widen
from lpcsm.recall.prompts import Cell, Prompts, build_prompts, log_filler
from lpcsm.runtime.fast_paths import autocast

GROUP = 20  # Prompts that share a length.

Row = dict[str, str | float | None]


def run_probe(model: Predictor, text: Tokens, config: ProbeConfig) -> list[Row]:
    """A row for each gap, number of identifiers and condition. `text` must be held out."""
    text = text[text != model.end]
    progress = tqdm(list_cells(config), "probe", unit="cell", leave=False, disable=None)
    return [row for cell in progress for row in _score_cell(model, text, cell, config)]


def list_cells(config: ProbeConfig) -> list[Cell]:
    """Those with prompts of their own: `wiped` asks again after the very text of `standard`."""
    cells = [Cell(gap, count, "standard") for count in config.identifiers for gap in config.gaps]
    others = [name for name in config.conditions if name not in ("standard", "wiped")]
    return cells + [Cell(gap, 1, n) for n in others for gap in config.condition_gaps or config.gaps]


def _score_cell(model: Predictor, text: Tokens, cell: Cell, config: ProbeConfig) -> Iterator[Row]:
    conditions = [cell.condition]
    if cell == Cell(cell.gap, min(config.identifiers), "standard") and "wiped" in config.conditions:
        conditions += ["wiped"] if model.has_slow_memory else []
    random = Random(repr((config.seed, cell.gap, cell.identifiers)))
    if cell.condition == "unseen_filler":
        text = log_filler(model.tokenizer, random)
    groups, distance, text_bytes = [], 0, 0
    texts = config.prompts // config.share
    for start in range(0, texts, GROUP):
        count = min(GROUP, texts - start)
        prompts = build_prompts(model.tokenizer, text, cell, count, random, config.share)
        if prompts is None:
            return
        distance = max(distance, prompts.distance)
        text_bytes += int(model.tokenizer.byte_lengths[prompts.stated].sum())
        groups.append(_score_prompts(model, prompts, conditions))
    scores = torch.cat(groups, -1).double().cpu().numpy()
    for condition, (cross_entropy, exact, size) in zip(conditions, scores, strict=True):
        key_ce, control_ce = cross_entropy
        yield cell._asdict() | {
            "condition": condition,
            "prompts": config.prompts,
            "texts": texts,
            "key_ce": float(key_ce.mean()),
            "control_ce": float(control_ce.mean()),
            "gain_error": float((control_ce - key_ce).std(ddof=1) / np.sqrt(config.prompts)),
            "exact_match": float(exact[0].mean()),
            "control_exact_match": float(exact[1].mean()),
            "state_bytes": round(size.mean()),
            "text_bytes": round(text_bytes / texts),
            "distance": distance,
            "window": model.window,
            "attention_reach": model.attention_reach,
            "trained_length": model.trained_length,
        }


def _score_prompts(model: Predictor, prompts: Prompts, conditions: list[Condition]) -> Tensor:
    """[conditions, measures, 2, prompts]: each of `_ask`'s measures, and then its control's."""
    stated, control, *asked = (torch.from_numpy(x).to(model.device) for x in prompts[:4])
    contexts = torch.cat([stated, control])
    rows = model.rows_at_once(contexts.shape[1])
    parts = (x.split(rows) for x in (contexts, *(x.repeat(2, 1, 1) for x in asked)))
    scores = []
    with torch.inference_mode(), autocast(model.device):
        for context, questions, is_answer in zip(*parts, strict=True):
            state = model.read(context, questions.shape[2])
            states = [state.without_slow_memory() if c == "wiped" else state for c in conditions]
            pairs = list(zip(questions.unbind(1), is_answer.unbind(1), strict=True))
            found = [torch.stack([_ask(model, s, *pair) for pair in pairs], -1) for s in states]
            scores.append(torch.stack(found).flatten(-2))
    return torch.cat(scores, -1).unflatten(-1, (2, -1))


def _ask(model: Predictor, state: Carry, question: Tensor, is_answer: Tensor) -> Tensor:
    """[3, prompts]: cross-entropy a token, exact match, and the bytes of one prompt's state."""
    logits = widen(model(question[:, :-1], state).logits)
    targets, is_answer = question[:, 1:], is_answer[:, 1:]
    losses = F.cross_entropy(logits.mT, targets, reduction="none")
    cross_entropy = (losses * is_answer).sum(1) / is_answer.sum(1)
    exact = ((logits.argmax(-1) == targets) | ~is_answer).all(1)
    size = torch.full_like(cross_entropy, state.nbytes / len(question))
    return torch.stack([cross_entropy, exact, size])
