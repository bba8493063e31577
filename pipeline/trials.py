"""One try of a `tune_` stage: train as the stage itself would, and score the development text."""

import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from lpcsm.config.train import HeldOutConfig
from lpcsm.config.tuning import Tuning
from lpcsm.data.batches import Batch, TextBatches, spread_rows
from lpcsm.data.budgets import lacks_development
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.errors import Diverged, InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.layout import ROUTES, tokens_folder
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.device import choose_device
from lpcsm.training.loop import batches_for
from lpcsm.training.tuning import Settings
from pipeline.models import initial_model
from pipeline.stage import Stage
from pipeline.sweeps import once, train_arm

SEED = 2**31  # Beyond those of any study, so that no reported run was tuned to its own luck.


class Trial:
    def __init__(self, stage: Stage, settings: Settings) -> None:
        self.stage, route = stage, stage.cell.run.route
        self.name = " ".join(f"{name}={value!r}" for name, value in sorted(settings.items()))
        recipe = stage.recipe(route).with_lr(settings["lr"])
        self.budget = recipe.budget.scaled(stage.param("tuning", Tuning).budget_share)
        self.recipe = recipe._replace(budget=self.budget)
        self.corpus = TokenizedCorpus.open(tokens_folder(ROUTES[route]))
        if problem := lacks_development("`tune`", self.budget.length, self.corpus.about):
            raise InputError(problem)

    @cached_property
    def model(self) -> LanguageModel:
        device = choose_device(self.stage.runtime)
        model = initial_model(self.stage, SEED, self.recipe.init_seed).to(device)
        model.trained_length = max(model.trained_length, self.budget.length)
        return model

    @cached_property
    def text(self) -> TextBatches:
        return batches_for(self.model, self.corpus.train, self.budget, [SEED])

    def text_loss(self) -> float:
        tokens = self.stage.param("held_out", HeldOutConfig).tokens
        rows = spread_rows(self.corpus.development, self.budget.length, tokens)
        return float(measure(self.model, rows)["loss"].mean())

    def score(self, batches: Callable[[int], Batch], loss: Callable[[], float]) -> float | None:
        def arm(folder: Path) -> float | None:
            try:
                train_arm(self.stage, self.model, self.recipe, batches, folder)
            except Diverged:
                return None
            with scoring_paths(self.model, self.stage.runtime).applied():
                return value if math.isfinite(value := loss()) else None

        result = once(self.stage, self.name, arm)
        outcome = "diverged" if result is None else f"development loss {result:.4f}"
        print(f"{self.stage.label}: {self.name}: {outcome}", flush=True)
        return result
