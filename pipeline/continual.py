"""From one checkpoint on to mathematics, under every period and rate: what does each forget?"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lpcsm.config.cms import Continual
from lpcsm.config.tracking import Resume
from lpcsm.data.batches import Batch, TextBatches, spread_rows
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.files import read_json, write_json
from lpcsm.layout import Run, tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.nested.continual import Arm, arm_model, list_arms, with_replay
from lpcsm.runtime.device import choose_device, describe, explain_memory
from lpcsm.training.execution import Execution
from lpcsm.training.loop import Loop
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    this = Run("continual", stage.variant, int(stage.item["seed"]))
    config, budget = stage.param("cms.continual", Continual), stage.recipe("continual").budget
    start = Run("a", this.variant, this.seed).checkpoint
    parent = checkpoint.load(start).to(choose_device(stage.runtime))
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
        with scoring_paths(parent, stage.runtime).applied():
            return {name: measure(model, rows)["loss"].mean() for name, rows in held_out.items()}

    rows: list[dict[str, Any]] = [{"arm": "start", "kind": "start", "lr": 0} | losses(parent)]
    executions: list[Execution] = []
    arms = tqdm(list_arms(config, budget.lr), this.name, unit="arm", mininterval=5)
    for index, arm in enumerate(arms):
        finished = stage.scratch / f"{index}.json"  # Kept, so that a killed sweep goes on here.
        if not finished.exists():
            batches = with_replay(new, old, config.replay_share) if arm.kind == "replay" else new
            model = arm_model(parent, arm)
            execution = _train(stage, model, arm, batches, finished.with_suffix(""))
            row = {"arm": arm.name, "kind": arm.kind, "lr": arm.lr} | losses(model)
            write_json(finished, {"row": row, "execution": execution})
        shutil.rmtree(finished.with_suffix(""), ignore_errors=True)
        done = read_json(finished)
        rows.append(done["row"])
        executions += [each for each in done["execution"] if each not in executions]

    params = stage.params | {
        "corpora": {name: corpus.about for name, corpus in corpora.items()},
        "device": describe(parent.device),
        "parent": start.as_posix(),
    }
    about = this.about("continual", stage.fingerprint, params)
    write_json(this.result("continual"), {"about": about, "rows": rows, "execution": executions})


def _train(
    stage: Stage, model: LanguageModel, arm: Arm, batches: Callable[[int], Batch], scratch: Path
) -> list[Execution]:
    budget, optimizer, loss = stage.recipe("continual")
    budget = budget.model_copy(update={"lr": arm.lr})
    step = Step(model, optimizer, loss, stage.runtime, budget.batch_tokens)
    snapshots = Snapshots(scratch, step.state)
    every_seconds = stage.param("resume", Resume).every_seconds
    try:
        with explain_memory():
            return Loop(step, batches, budget, snapshots, every_seconds).run(None).execution
    except InputError as error:
        raise InputError(f"{arm.name} at lr {arm.lr:g}: {error}") from None
