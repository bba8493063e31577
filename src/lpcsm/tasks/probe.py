"""The delayed-identifier probe, with held-out long documents as the filler."""

from lpcsm.config.probe import ProbeConfig as Settings
from lpcsm.model.language_model import LanguageModel
from lpcsm.recall.probe import run_probe
from lpcsm.results import SHAPES
from lpcsm.tasks.base import HeldOut, Row

KEYS, MEASURES = SHAPES["probe"]


def evaluate(model: LanguageModel, settings: Settings, held_out: HeldOut) -> list[Row]:
    return run_probe(model, held_out["long"], settings)
