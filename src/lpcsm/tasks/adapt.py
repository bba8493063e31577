"""Score long mathematics documents with and without test-time training."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.base import TUNE
from lpcsm.config.model import Periods
from lpcsm.config.reading import Reading as Settings
from lpcsm.data.token_files import Tokens
from lpcsm.errors import Diverged, InputError
from lpcsm.evaluation.documents import score_documents
from lpcsm.evaluation.positions import by_position, document_openings
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.predictor import Predictor
from lpcsm.results import SHAPES
from lpcsm.tasks.base import Row
from lpcsm.training.tuning import edge_warning

KEYS, MEASURES = SHAPES["adapt"]


def evaluate(
    model: LanguageModel, settings: Settings, held_out: Tokens, development: Tokens
) -> list[Row]:
    documents = document_openings(held_out, settings.length - 1, settings.documents, model.end)
    if not documents:
        return []
    rows = _score(model, documents, (), 0)
    for periods in settings.periods:
        if model.config.can_have_levels(len(periods)):
            rows += _score(model, documents, periods, _rate(model, settings, periods, development))
    return rows


def _rate(model: LanguageModel, settings: Settings, periods: Periods, text: Tokens) -> float:
    if settings.rate != TUNE:
        return settings.rate
    if not len(text):
        raise InputError("`rate: tune` needs development text: raise data.split.development_share")
    count = settings.development_documents
    documents = document_openings(text, settings.length - 1, count, model.end)
    documents = documents or [np.asarray(text[: settings.length], np.int64)]
    losses = partial(mean_losses, model, documents, periods)
    return best_rate(settings.rates, lambda rate: losses(rate).sum())


def best_rate(rates: list[float], development_loss: Callable[[float], float]) -> float:
    """Zero is not to adapt. A rate that diverges is passed over."""

    def loss(rate: float) -> float:
        try:
            return development_loss(rate)
        except Diverged:
            return math.inf

    best = min([0, *rates], key=loss)
    if best == max(rates):
        print(f"warning: {edge_warning('rate', best, rates)}", file=sys.stderr)
    return best


def describe_arm(periods: Periods, rate: float) -> Row:
    spelled = " ".join(str(period or "never") for period in periods) or "none"
    return {"levels": len(periods), "periods": spelled, "rate": rate}


def mean_losses(
    model: Predictor, documents: list[Tokens], periods: Periods, rate: float
) -> np.ndarray:
    """At each position, as a mean over the documents."""
    adaptation = Adaptation(periods=periods, rate=rate) if rate else None
    total = np.zeros(len(documents[0]))
    for start, _, losses in score_documents(model, documents, adaptation):
        total[start : start + len(losses)] += losses
    return total / len(documents)


def _score(
    model: LanguageModel, documents: list[Tokens], periods: Periods, rate: float
) -> list[Row]:
    began = time.perf_counter()
    losses = mean_losses(model, documents, periods, rate)
    arm = describe_arm(periods, rate) | {"seconds": time.perf_counter() - began}
    return [arm | row for row in by_position(losses, len(documents))]
