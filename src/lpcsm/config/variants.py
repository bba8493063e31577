"""A variant's overrides: of `model`, and of how it is trained."""

from typing import Any, NamedTuple

from lpcsm.config.base import TUNE, Seed, validate
from lpcsm.config.model import ModelConfig
from lpcsm.config.train import Budget, LossWeights, OptimizerConfig
from lpcsm.errors import InputError
from lpcsm.layout import ROUTES, TUNABLE

# Not `tokens`, `length` or `batch_tokens`: all variants read the same batches, to be paired.
TRAINING_KEYS = {"lr", "loss", "init_seed", *OptimizerConfig.model_fields}


class Recipe(NamedTuple):
    budget: Budget
    optimizer: OptimizerConfig
    loss: LossWeights
    init_seed: int = 0  # Any other gives other initial weights on the same batches.

    def with_lr(self, lr: float | str) -> "Recipe":
        return self._replace(budget=self.budget.model_copy(update={"lr": lr}))


def model_of(params: dict[str, Any], variant: str) -> ModelConfig:
    overrides = params["ablation"]["variants"][variant]
    changes = {key: value for key, value in overrides.items() if key not in TRAINING_KEYS}
    base = validate(ModelConfig, params["model"], "model")
    return base.override(changes, f"ablation.variants.{variant}")


def with_overrides(recipe: Recipe, stage: str, overrides: dict[str, Any], key: str) -> Recipe:
    """`lr` is one value for every stage, or a mapping by stage. `key` names `overrides`."""
    lr = overrides.get("lr", {})
    if isinstance(lr, dict):
        if unknown := lr.keys() - ROUTES.keys():
            raise InputError(f"{key}.lr: {unknown.pop()!r} is not one of {', '.join(ROUTES)}")
        lr = lr.get(stage, recipe.budget.lr)
    elif lr == TUNE and stage not in TUNABLE:
        lr = recipe.budget.lr
    if lr == TUNE and stage not in TUNABLE:
        where = f"train.{stage}.lr" if recipe.budget.lr == TUNE else f"{key}.lr.{stage}"
        raise InputError(f"{where} must be a number: only {', '.join(TUNABLE)} can be tuned")
    optimizer = {name: x for name, x in overrides.items() if name in OptimizerConfig.model_fields}
    loss = validate(dict, overrides.get("loss", {}), f"{key}.loss")
    return Recipe(
        validate(Budget, recipe.budget.model_dump() | {"lr": lr}, key),
        validate(OptimizerConfig, recipe.optimizer.model_dump() | optimizer, key),
        validate(LossWeights, recipe.loss.model_dump() | loss, f"{key}.loss"),
        validate(Seed, overrides.get("init_seed", 0), f"{key}.init_seed"),
    )
