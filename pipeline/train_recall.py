"""Train on long documents with identifier episodes mixed in."""

from lpcsm.config.episodes import Episodes
from lpcsm.recall.episodes import EpisodeBatches
from pipeline import train
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    episodes = stage.param("recall.episodes", Episodes)
    train.run(
        stage,
        lambda text, tokenizer, steps: EpisodeBatches(
            text, tokenizer, episodes, stage.variant, steps
        ),
    )
