"""Choose the recall stage's settings, by the loss on text plus that on answers."""

from lpcsm.config.episodes import Episodes
from lpcsm.training.tuning import Settings
from pipeline import tune
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    episodes = stage.param("recall.episodes", Episodes)
    tune.run(stage, _score, answer_weight=episodes.answer_weight_of(stage.cell.variant))


def _score(stage: Stage, settings: Settings) -> float | None:
    # Imported late: with nothing to tune, torch is not needed.
    from lpcsm.recall.development import answer_loss
    from lpcsm.recall.episodes import EpisodeBatches
    from pipeline.trials import Trial

    trial, episodes = Trial(stage, settings), stage.param("recall.episodes", Episodes)
    model, budget = trial.model, trial.budget
    batches = EpisodeBatches(
        trial.text, model.tokenizer, episodes, settings["answer_weight"], budget.steps
    )
    return trial.score(
        batches,
        lambda: (
            trial.text_loss()
            + answer_loss(model, trial.corpus.development, episodes, budget.length)
        ),
    )
