"""From one checkpoint on to mathematics, under every period and rate: what does each forget?"""

from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lpcsm.config.cms import Continual
from lpcsm.data.batches import TextBatches, spread_rows
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.files import write_json
from lpcsm.layout import Run, tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.nested.continual import Arm, arm_model, list_arms, with_replay
from lpcsm.runtime.device import choose_device, describe
from lpcsm.training.execution import Execution
from pipeline.stage import Stage
from pipeline.sweeps import once, train_arm


def run(stage: Stage) -> None:
    this, recipe = stage.cell.run, stage.recipe("continual")
    config, budget = stage.param("cms.continual", Continual), recipe.budget
    start = Run("a", this.variant, this.seed).checkpoint
    parent = checkpoint.load(start).to(choose_device(stage.runtime))
    corpora = {name: TokenizedCorpus.open(tokens_folder(name)) for name in ("general", "math")}
    old, new = (
        TextBatches(corpus.train, budget.rows, budget.length, [this.seed, *name.encode()])
        for name, corpus in corpora.items()
    )
    scored = {
        f"{name}_{column}": spread_rows(tokens, budget.length, config.held_out_tokens)
        for name, corpus in corpora.items()
        for column, tokens in (("loss", corpus.held_out), ("development_loss", corpus.development))
    }

    def losses(model: LanguageModel) -> dict[str, float]:
        with scoring_paths(parent, stage.runtime).applied():
            return {name: measure(model, rows)["loss"].mean() for name, rows in scored.items()}

    def train(arm: Arm, folder: Path) -> dict[str, Any]:
        batches = with_replay(new, old, config.replay_share) if arm.kind == "replay" else new
        model = arm_model(parent, arm)
        try:
            execution = train_arm(stage, model, recipe.with_lr(arm.lr), batches, folder)
        except InputError as error:
            raise InputError(f"{arm.name} at lr {arm.lr:g}: {error}") from None
        row = {"arm": arm.name, "kind": arm.kind, "lr": arm.lr} | losses(model)
        return {"row": row, "execution": execution}

    rows: list[dict[str, Any]] = [{"arm": "start", "kind": "start", "lr": 0} | losses(parent)]
    executions: list[Execution] = []
    arms = tqdm(list_arms(config, float(budget.lr)), this.name, unit="arm", mininterval=5)
    for index, arm in enumerate(arms):
        done = once(stage, str(index), partial(train, arm))
        rows.append(done["row"])
        executions += [each for each in done["execution"] if each not in executions]

    params = stage.params | {
        "corpora": {name: corpus.about for name, corpus in corpora.items()},
        "device": describe(parent.device),
        "parent": start.as_posix(),
    }
    about = this.about("continual", stage.fingerprint, params)
    write_json(this.result("continual"), {"about": about, "rows": rows, "execution": executions})
