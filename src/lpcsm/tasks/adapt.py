"""Score long mathematics documents with and without test-time training."""

import time

import numpy as np

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.reading import Reading as Settings
from lpcsm.data.token_files import Tokens
from lpcsm.evaluation.documents import score_documents
from lpcsm.evaluation.positions import by_position, document_openings
from lpcsm.model.language_model import LanguageModel
from lpcsm.results import SHAPES
from lpcsm.tasks.base import HeldOut, Row

KEYS, MEASURES = SHAPES["adapt"]


def evaluate(model: LanguageModel, settings: Settings, held_out: HeldOut) -> list[Row]:
    documents = document_openings(held_out["math"], settings.length - 1, settings.documents)
    arms = [
        Adaptation(periods=periods, rate=settings.rate)
        for periods in settings.periods
        if model.config.can_have_levels(len(periods))
    ]
    return [row for arm in (None, *arms) if documents for row in _score(model, documents, arm)]


def _score(
    model: LanguageModel, documents: list[Tokens], adaptation: Adaptation | None
) -> list[Row]:
    began, total = time.perf_counter(), np.zeros(len(documents[0]))
    for start, _, losses in score_documents(model, documents, adaptation):
        total[start : start + len(losses)] += losses
    periods = adaptation.periods if adaptation else ()
    arm = {
        "levels": len(periods),
        "periods": " ".join(str(period or "never") for period in periods) or "none",
        "seconds": time.perf_counter() - began,
    }
    return [arm | row for row in by_position(total / len(documents), len(documents))]
