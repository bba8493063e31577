"""Train on long documents with identifier episodes mixed in."""

from lpcsm.config.episodes import Episodes
from lpcsm.recall.episodes import EpisodeBatches
from pipeline import train
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    episodes = stage.param("recall.episodes", Episodes)
    weight = float(stage.tuned.get("answer_weight", episodes.answer_weight_of(stage.cell.variant)))
    train.run(
        stage,
        lambda text, tokenizer, steps: EpisodeBatches(text, tokenizer, episodes, weight, steps),
    )
