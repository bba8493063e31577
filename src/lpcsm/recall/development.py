"""Recall as it is measured for choosing settings: with nothing of the probe's."""

from lpcsm.config.episodes import Episodes
from lpcsm.data.batches import TextBatches
from lpcsm.data.token_files import Tokens
from lpcsm.evaluation.held_out import measure
from lpcsm.model.language_model import LanguageModel
from lpcsm.recall.episodes import EpisodeBatches

ROWS = 128
MARK = 2.0  # An answer weight that tells answers from text.


def answer_loss(model: LanguageModel, text: Tokens, episodes: Episodes, length: int) -> float:
    """The cross-entropy of the answers in fresh training episodes, set in development `text`."""
    plain = episodes.model_copy(update={"head_start": 0})
    rows = TextBatches(text, ROWS, length, [*b"development"])
    batch = EpisodeBatches(rows, model.tokenizer, plain, MARK, steps=1)(0)
    answers = measure(model, batch.tokens)["loss"][batch.weights == MARK]
    return float(answers.sum() / max(1, answers.size))  # Very short rows hold no episode.
