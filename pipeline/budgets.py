"""Refuse, before any training, a stage that its corpus is too small for."""

from lpcsm.config.base import Positive
from lpcsm.config.train import Budget
from lpcsm.errors import InputError
from lpcsm.files import read_json, write_whole
from lpcsm.layout import DATA, ROUTES, tokens_folder
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    max_epochs = stage.param("data.max_epochs", Positive)
    for name, route in ROUTES.items():
        budget = stage.param(f"train.{name}", Budget)
        about = read_json(tokens_folder(route.corpus) / "about.json")
        corpus = f"data.{route.corpus} ({about['source']})"
        for side in ("train", "held_out"):
            if (size := about[f"{side}_tokens"]) <= budget.length:
                raise InputError(
                    f"{corpus} has {size} {side} tokens, too few for a row of "
                    f"train.{name}.length = {budget.length}"
                )
        if (epochs := budget.tokens / about["train_tokens"]) > max_epochs:
            raise InputError(
                f"train.{name}.tokens would read {corpus} {epochs:.2f} times, and data.max_epochs "
                f"is {max_epochs:g}. Train on fewer tokens, draw more text, or raise the limit"
            )
    write_whole(DATA / "budgets.ok", b"ok\n")
