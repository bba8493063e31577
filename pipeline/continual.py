"""From one checkpoint on to mathematics, under every period and rate: what does each forget?"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lpcsm.config.cms import Continual
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume
from lpcsm.config.train import Budget, LossWeights, OptimizerConfig
from lpcsm.data.batches import Batch, TextBatches, spread_rows
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.files import read_json, write_json
from lpcsm.layout import BASE, Run, tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.nested.continual import Arm, arm_model, list_arms, with_replay
from lpcsm.training.device import choose_device, describe, explain_memory
from lpcsm.training.loop import Loop
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    this = Run("continual", BASE, int(stage.item["seed"]))
    config, budget = stage.param("cms.continual", Continual), stage.param("train.continual", Budget)
    start = Run("a", BASE, this.seed).checkpoint
    parent = checkpoint.load(start).to(choose_device(stage.param("runtime", Runtime)))
    corpora = {name: TokenizedCorpus.open(tokens_folder(name)) for name in ("general", "math")}
    old, new = (
        TextBatches(corpus.train, budget.rows, budget.length, [this.seed, *name.encode()])
        for name, corpus in corpora.items()
    )

    held_out = {
        f"{name}_loss": spread_rows(corpus.held_out, budget.length, config.held_out_tokens)
        for name, corpus in corpora.items()
    }

    def losses(model: LanguageModel) -> dict[str, float]:
        return {name: measure(model, rows)["loss"].mean() for name, rows in held_out.items()}

    rows: list[dict[str, Any]] = [{"arm": "start", "kind": "start", "lr": 0} | losses(parent)]
    arms = tqdm(list_arms(config, budget.lr), this.name, unit="arm", mininterval=5)
    for index, arm in enumerate(arms):
        finished = stage.scratch / f"{index}.json"  # Kept, so that a killed sweep goes on here.
        if not finished.exists():
            batches = with_replay(new, old, config.replay_share) if arm.kind == "replay" else new
            model = _train(stage, arm_model(parent, arm), arm, batches, finished.with_suffix(""))
            write_json(finished, {"arm": arm.name, "kind": arm.kind, "lr": arm.lr} | losses(model))
        shutil.rmtree(finished.with_suffix(""), ignore_errors=True)
        rows.append(read_json(finished))

    params = stage.params | {
        "corpora": {name: corpus.about for name, corpus in corpora.items()},
        "device": describe(parent.device),
        "parent": start.as_posix(),
    }
    about = this.about("continual", stage.fingerprint, params)
    write_json(this.result("continual"), {"about": about, "rows": rows})


def _train(
    stage: Stage, model: LanguageModel, arm: Arm, batches: Callable[[int], Batch], scratch: Path
) -> LanguageModel:
    budget = stage.param("train.continual", Budget).model_copy(update={"lr": arm.lr})
    optimizer, loss = stage.param("optimizer", OptimizerConfig), stage.param("loss", LossWeights)
    # An arm is too short to repay compiling.
    runtime = stage.param("runtime", Runtime).model_copy(update={"compile": False})
    step = Step(model, optimizer, loss, runtime, budget.batch_tokens)
    snapshots = Snapshots(scratch, step.state)
    every_seconds = stage.param("resume", Resume).every_seconds
    try:
        with explain_memory():
            Loop(step, batches, budget, snapshots, every_seconds).run(None)
    except InputError as error:
        raise InputError(f"{arm.name} at lr {arm.lr:g}: {error}") from None
    return model
