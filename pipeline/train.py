"""Train one model: from scratch in stage A, and from its parent's checkpoint after that."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import torch

from lpcsm.config.episodes import Episodes
from lpcsm.config.model import ModelConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import Budget, HeldOutConfig, LossWeights, OptimizerConfig
from lpcsm.data.batches import Batch, TextBatches, spread_rows
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.evaluation.held_out import measure, summarise
from lpcsm.files import write_json
from lpcsm.layout import BASE, FIXED_ARM, ROUTES, TOKENIZER, Run, tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.sizing import match_size
from lpcsm.recall.episodes import EpisodeBatches
from lpcsm.tracking.live import LiveRun
from lpcsm.training.device import choose_device, describe, explain_memory
from lpcsm.training.loop import Loop
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    this = Run(
        stage.name.split("_")[1], stage.item.get("variant", FIXED_ARM), int(stage.item["seed"])
    )
    budget = stage.param(f"train.{this.stage}", Budget)
    held_out, runtime = stage.param("held_out", HeldOutConfig), stage.param("runtime", Runtime)
    device = choose_device(runtime)
    corpus = TokenizedCorpus.open(tokens_folder(ROUTES[this.stage].corpus))

    with explain_memory():
        model = _initial_model(stage, this, corpus, budget).to(device)
        model.trained_length = max(model.trained_length, budget.length)
        about = _about(stage, this, model, corpus, budget)
        step = Step(
            model,
            stage.param("optimizer", OptimizerConfig),
            stage.param("loss", LossWeights),
            runtime,
        )
        curve_rows = spread_rows(corpus.held_out, budget.length, held_out.curve_tokens)
        final_rows = spread_rows(corpus.held_out, budget.length, held_out.tokens)
        snapshots = Snapshots(stage.scratch, step.state)

        with LiveRun(stage.param("tracking", Tracking), about) as live:
            progress = Loop(
                step=step,
                batches=_batches(stage, this, corpus, budget, model.tokenizer),
                budget=budget,
                held_out_loss=lambda: measure(model, curve_rows)["loss"].mean(),
                held_out_points=held_out.curve_points,
                snapshots=snapshots,
                snapshot_seconds=stage.param("resume", Resume).every_seconds,
                observe=live.log,
            ).run(this.name)
            # Should an input have been edited meanwhile, undoing the edit wins this work back.
            snapshots.save(progress.step, asdict(progress))
            summary = summarise(model, final_rows, corpus.counts)
            summary["tokens_per_second"] = progress.tokens_per_second
            final = {f"final/{name}": value for name, value in summary.items()}
            live.log(final := final | {"step": progress.step})

    checkpoint.save(model, this.checkpoint)
    write_json(this.result, {"about": about, "final": final, "curve": progress.curve})
    print(f"{this.name}: held-out loss {summary['val_loss']:.3f}")


def _initial_model(
    stage: Stage, this: Run, corpus: TokenizedCorpus, budget: Budget
) -> LanguageModel:
    if this.parent is None:
        base, key = stage.param("model", ModelConfig), f"ablation.variants.{this.variant}"
        variant = base.override(stage.param(key, dict), key)
        config = match_size(variant, base.override(stage.param(f"ablation.variants.{BASE}", dict)))
        tokenizer = Tokenizer.load(TOKENIZER)
        torch.manual_seed(this.seed)
        model = LanguageModel(config, len(tokenizer))
        model.tokenizer = tokenizer
        return model
    parent = checkpoint.load(this.parent.checkpoint)
    if this.variant != FIXED_ARM:
        return parent
    # Each block is held at the mean ratio that the parent gives this stage's training text.
    parent.to(choose_device(stage.param("runtime", Runtime)))
    rows = spread_rows(
        corpus.train, budget.length, stage.param("held_out", HeldOutConfig).curve_tokens
    )
    ratios = measure(parent, rows)["sparse_ratio"].mean((1, 2)).tolist()
    return checkpoint.load(this.parent.checkpoint, {"fixed_ratios": ratios})


def _batches(
    stage: Stage, this: Run, corpus: TokenizedCorpus, budget: Budget, tokenizer: Tokenizer
) -> Callable[[int], Batch]:
    # The variant is no part of the seed: all see the same batches, so their losses can be paired.
    text = TextBatches(corpus.train, budget.rows, budget.length, [this.seed, *this.stage.encode()])
    if this.stage != "recall":
        return text
    return EpisodeBatches(text, tokenizer, stage.param("recall.episodes", Episodes), budget.steps)


def _about(
    stage: Stage, this: Run, model: LanguageModel, corpus: TokenizedCorpus, budget: Budget
) -> dict[str, Any]:
    tokens = budget.steps * budget.batch_tokens
    # `train` holds this stage's budget under one name, so that MLflow can compare stages.
    params = {
        k: v for k, v in stage.params.items() if not k.startswith(("train.", "ablation."))
    } | {
        "train": budget.model_dump() | {"tokens": tokens},
        "model": model.config.model_dump(),
        "parameters": count_parameters(model),
        "vocabulary": len(model.tokenizer),
        "corpus": corpus.about | {"epochs": tokens / len(corpus.train)},
        "device": describe(model.device),
        "checkpoint": this.checkpoint.as_posix(),
        "parent": this.parent and this.parent.checkpoint.as_posix(),
    }
    return this.about("train", stage.fingerprint, params)
