"""Score long mathematics documents with and without test-time training."""

import math
import sys
import time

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
from lpcsm.results import SHAPES
from lpcsm.tasks.base import Row
from lpcsm.training.tuning import edge_warning

KEYS, MEASURES = SHAPES["adapt"]


def evaluate(
    model: LanguageModel, settings: Settings, held_out: Tokens, development: Tokens
) -> list[Row]:
    documents = document_openings(held_out, settings.length - 1, settings.documents)
    if not documents:
        return []
    rows = _score(model, documents, (), 0)
    for periods in settings.periods:
        if model.config.can_have_levels(len(periods)):
            rows += _score(model, documents, periods, _rate(model, settings, periods, development))
    return rows


def _rate(model: LanguageModel, settings: Settings, periods: Periods, text: Tokens) -> float:
    """The stated learning rate, or the best on the development `text`. Zero is not to adapt."""
    if settings.rate != TUNE:
        return settings.rate
    if not len(text):
        raise InputError("`rate: tune` needs development text: raise data.split.development_share")
    documents = document_openings(text, settings.length - 1, settings.development_documents)
    documents = documents or [np.asarray(text[: settings.length], np.int64)]

    def loss(rate: float) -> float:
        try:
            return float(_losses(model, documents, periods, rate).sum())
        except Diverged:
            return math.inf

    best = min([0, *settings.rates], key=loss)
    if best == max(settings.rates):
        print(f"warning: {edge_warning('rate', best, settings.rates)}", file=sys.stderr)
    return best


def _losses(
    model: LanguageModel, documents: list[Tokens], periods: Periods, rate: float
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
    losses = _losses(model, documents, periods, rate)
    arm = {
        "levels": len(periods),
        "periods": " ".join(str(period or "never") for period in periods) or "none",
        "rate": rate,
        "seconds": time.perf_counter() - began,
    }
    return [arm | row for row in by_position(losses, len(documents))]
