"""Train one model: from scratch in stage A, and from its parent's checkpoint after that."""

from collections.abc import Callable
from typing import Any

import torch

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import HeldOutConfig
from lpcsm.config.variants import Recipe
from lpcsm.config.verdicts import BudgetRatio
from lpcsm.data.batches import Batch, TextBatches, spread_rows
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.evaluation.held_out import measure, summarise
from lpcsm.files import write_json
from lpcsm.layout import FIXED_ARM, ROUTES, SHORT_A, SHORT_ROWS_ARM, Run, tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.runtime.device import choose_device, describe, explain_memory
from lpcsm.runtime.distributed import joined, launch, rank
from lpcsm.tracking.live import LiveRun
from lpcsm.training.loop import Loop, batches_for
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
from pipeline.models import initial_model
from pipeline.stage import Stage

Mix = Callable[[TextBatches, Tokenizer, int], Callable[[int], Batch]]
"""Changes a stage's batches of text, given the tokenizer and the number of steps."""


def run(stage: Stage, mix: Mix = lambda text, *_: text) -> None:
    runtime = stage.runtime
    if runtime.world_size > 1 and not stage.is_worker:
        launch(runtime, stage.fingerprint, ["pipeline", stage.name, *stage.item.values()])
        return
    device = choose_device(runtime)
    with joined(device), explain_memory():
        _train(stage, runtime, device, mix)


def _recipe(stage: Stage, this: Run) -> Recipe:
    recipe = stage.recipe(this.route)
    budget = recipe.with_lr(stage.tuned.get("lr", recipe.budget.lr)).budget
    if this.stage == SHORT_A:
        budget = budget.scaled(1 / stage.param("verdicts.budget_ratio", BudgetRatio))
    return recipe._replace(budget=budget)


def _train(stage: Stage, runtime: Runtime, device: torch.device, mix: Mix) -> None:
    this = stage.cell.run
    recipe = _recipe(stage, this)
    budget = recipe.budget
    held_out, tracking = stage.param("held_out", HeldOutConfig), stage.param("tracking", Tracking)
    corpus = TokenizedCorpus.open(tokens_folder(ROUTES[this.route]))
    curve_rows, final_rows = (
        spread_rows(corpus.held_out, budget.length, tokens)
        for tokens in (held_out.curve_tokens, held_out.tokens)
    )

    model = initial_model(stage, this.seed, recipe.init_seed).to(device)
    # The variant is no part of the seed: all see the same batches, so their losses can be paired.
    text = batches_for(model, corpus.train, budget, [this.seed, *this.route.encode()])
    batches = mix(text, model.tokenizer, budget.steps)
    if this.variant == FIXED_ARM and stage.parent:
        # Each block is held at the mean ratio that the parent gives this stage's training text.
        rows = spread_rows(corpus.train, budget.length, held_out.curve_tokens)
        ratios = measure(model, rows)["sparse_ratio"].mean((1, 2)).tolist()
        model = checkpoint.load(stage.parent, {"fixed_ratios": ratios}).to(device)
    if this.variant == SHORT_ROWS_ARM:  # It is still scored on the long rows.
        budget = budget.model_copy(update={"length": budget.length // 2})
        batches = text.in_halves
    adaptation = None
    if this.stage == "meta":
        meta = stage.param("cms.meta", Adaptation)
        model = model.with_levels([None] * len(meta.periods))
        adaptation = meta if stage.item["arm"] == "adapting" else None
    model.trained_length = max(model.trained_length, budget.length)
    about = _about(stage, this, model, corpus, recipe._replace(budget=budget))
    step = Step(model, recipe.optimizer, recipe.loss, runtime, budget.batch_tokens, adaptation)

    with LiveRun(Tracking(live=False) if rank() else tracking, about) as live:
        progress = Loop(
            step=step,
            batches=batches,
            budget=budget,
            score=lambda: {"val_loss": measure(model, curve_rows)["loss"].mean()},
            scores=held_out.curve_points,
            snapshots=Snapshots(stage.scratch, step.state),
            snapshot_seconds=stage.param("resume", Resume).every_seconds,
            observe=live.log,
        ).run(this.name)
        if rank():
            return
        with step.paths.applied():
            summary = summarise(model, final_rows, corpus.counts)
        summary["tokens_per_second"] = progress.tokens_per_second
        final = {f"final/{name}": value for name, value in summary.items()}
        live.log(final := final | {"step": progress.step})

    checkpoint.save(model, this.checkpoint)
    result = {"about": about, "final": final, "curve": progress.curve}
    write_json(this.result("train"), result | {"execution": progress.execution})
    print(f"{this.name}: held-out loss {summary['val_loss']:.3f} ({step.paths})")


def _about(
    stage: Stage, this: Run, model: LanguageModel, corpus: TokenizedCorpus, recipe: Recipe
) -> dict[str, Any]:
    budget = recipe.budget
    tokens = budget.steps * budget.batch_tokens
    # `train` holds this stage's budget under one name, so that MLflow can compare stages.
    params = {
        k: v
        for k, v in stage.params.items()
        if not k.startswith(("train.", "ablation.", "runtime."))
    } | {
        "train": budget.model_dump() | {"tokens": tokens},
        "optimizer": recipe.optimizer.model_dump(),
        "loss": recipe.loss.model_dump(),
        "model": model.config.model_dump(),
        "parameters": count_parameters(model),
        "vocabulary": len(model.tokenizer),
        "corpus": corpus.about | {"epochs": tokens / len(corpus.train)},
        "device": describe(model.device),
        "runtime": stage.runtime.model_dump(exclude={"launcher", "rendezvous"}),
        "checkpoint": this.checkpoint.as_posix(),
        "parent": stage.parent and stage.parent.as_posix(),
        "init_seed": recipe.init_seed,
        "tuned": stage.tuned,
    }
    return this.about("train", stage.fingerprint, params)
