"""Held-out loss by position in long documents: does a model gain from having read more?"""

from lpcsm.config.probe import Positions as Settings
from lpcsm.evaluation.positions import document_openings, loss_by_position
from lpcsm.model.language_model import LanguageModel
from lpcsm.tasks.base import HeldOut, Row

KEYS, MEASURES = ["position"], ["loss"]


def evaluate(model: LanguageModel, settings: Settings, held_out: HeldOut) -> list[Row]:
    documents = document_openings(held_out["long"], settings.length, settings.documents, model.end)
    return loss_by_position(model, documents)
