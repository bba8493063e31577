"""Train one model: from scratch in stage A, and from its parent's checkpoint after that."""

from collections.abc import Callable
from typing import Any

import torch

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import HeldOutConfig
from lpcsm.config.variants import Recipe
from lpcsm.data.batches import Batch, TextBatches, spread_rows
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.evaluation.held_out import measure, summarise
from lpcsm.files import write_json
from lpcsm.layout import BASE, FIXED_ARM, ROUTES, TOKENIZER, Run, tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.leaks import require_no_leak
from lpcsm.model.sizing import match_size
from lpcsm.model.splitting import with_levels
from lpcsm.runtime.device import choose_device, describe, explain_memory
from lpcsm.runtime.distributed import joined, launch, rank
from lpcsm.tracking.live import LiveRun
from lpcsm.training.loop import Loop
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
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


def _train(stage: Stage, runtime: Runtime, device: torch.device, mix: Mix) -> None:
    this = stage.run
    budget, optimizer, loss = recipe = stage.recipe(this.stage)
    held_out, tracking = stage.param("held_out", HeldOutConfig), stage.param("tracking", Tracking)
    corpus = TokenizedCorpus.open(tokens_folder(ROUTES[this.stage].corpus))
    curve_rows = spread_rows(corpus.held_out, budget.length, held_out.curve_tokens)

    model = _initial_model(stage, this).to(device)
    if this.variant == FIXED_ARM:
        # Each block is held at the mean ratio that the parent gives this stage's training text.
        rows = spread_rows(corpus.train, budget.length, held_out.curve_tokens)
        ratios = measure(model, rows)["sparse_ratio"].mean((1, 2)).tolist()
        model = _initial_model(stage, this, {"fixed_ratios": ratios}).to(device)
    adaptation = None
    if this.stage == "meta":
        meta = stage.param("cms.meta", Adaptation)
        model = with_levels(model, [None] * len(meta.periods))
        adaptation = meta if stage.item["arm"] == "adapting" else None
    model.trained_length = max(model.trained_length, budget.length)
    about = _about(stage, this, model, corpus, recipe)
    # The variant is no part of the seed: all see the same batches, so their losses can be paired.
    text = TextBatches(corpus.train, budget.rows, budget.length, [this.seed, *this.stage.encode()])
    step = Step(model, optimizer, loss, runtime, budget.batch_tokens, adaptation)

    with LiveRun(Tracking(live=False) if rank() else tracking, about) as live:
        progress = Loop(
            step=step,
            batches=mix(text, model.tokenizer, budget.steps),
            budget=budget,
            score=lambda: {"val_loss": measure(model, curve_rows)["loss"].mean()},
            scores=held_out.curve_points,
            snapshots=Snapshots(stage.scratch, step.state),
            snapshot_seconds=stage.param("resume", Resume).every_seconds,
            observe=live.log,
        ).run(this.name)
        if rank():
            return
        rows = spread_rows(corpus.held_out, budget.length, held_out.tokens)
        with step.paths.applied():
            summary = summarise(model, rows, corpus.counts)
        summary["tokens_per_second"] = progress.tokens_per_second
        final = {f"final/{name}": value for name, value in summary.items()}
        live.log(final := final | {"step": progress.step})

    checkpoint.save(model, this.checkpoint)
    result = {"about": about, "final": final, "curve": progress.curve}
    write_json(this.result("train"), result | {"execution": progress.execution})
    print(f"{this.name}: held-out loss {summary['val_loss']:.3f} ({step.paths})")


def _initial_model(
    stage: Stage, this: Run, changes: dict[str, object] | None = None
) -> LanguageModel:
    if this.parent is not None:
        return checkpoint.load(this.parent.checkpoint, changes)
    config = match_size(stage.model_config(this.variant), stage.model_config(BASE))
    require_no_leak(config)
    tokenizer = Tokenizer.load(TOKENIZER)
    torch.manual_seed(this.seed)
    model = LanguageModel(config, len(tokenizer))
    model.tokenizer = tokenizer
    return model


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
        "parent": this.parent and this.parent.checkpoint.as_posix(),
    }
    return this.about("train", stage.fingerprint, params)
