"""Refuse, before any training, a stage that its corpus is too small for."""

from lpcsm.config.base import Positive
from lpcsm.config.grid import CmsGrid, Subgrid
from lpcsm.config.train import Budget
from lpcsm.data.budgets import lacks_development, shortfall
from lpcsm.errors import InputError
from lpcsm.files import read_json, write_whole
from lpcsm.layout import DATA, ROUTES, tokens_folder
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    max_epochs = stage.param("data.max_epochs", Positive)
    cms = stage.param("cms.grid", CmsGrid)
    extras = {
        "recall": stage.param("recall.grid", Subgrid).variants,
        "continual": cms.continual,
        "meta": cms.meta,
    }
    for name, corpus in ROUTES.items():
        if not extras.get(name, True):
            continue
        budget = stage.param(f"train.{name}", Budget)
        about = read_json(tokens_folder(corpus) / "about.json")
        if problem := shortfall(name, budget, about, max_epochs):
            raise InputError(problem)
    for corpus in ("general", "math") if cms.continual else ():
        length = stage.param("train.continual", Budget).length
        about = read_json(tokens_folder(corpus) / "about.json")
        if problem := lacks_development("cms.grid.continual", length, about):
            raise InputError(problem)
    write_whole(DATA / "budgets.ok", b"ok\n")
