"""Go on training a model on the user's text, with the loop of every stage."""

import hashlib
from collections.abc import Iterable
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from lpcsm.config.base import validate
from lpcsm.config.finetuning import Finetuning
from lpcsm.config.runtime import Runtime
from lpcsm.config.tracking import Resume, Tracking
from lpcsm.config.train import Budget, LossWeights, OptimizerConfig
from lpcsm.corpora.corpus import Document
from lpcsm.data.batches import spread_rows
from lpcsm.data.text import normalise
from lpcsm.data.token_files import TOKEN, Tokens, encode_documents
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.inference.loading import require_ours
from lpcsm.layout import FINETUNE, Run
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.runtime.device import describe
from lpcsm.tracking.live import LiveRun
from lpcsm.training.loop import Loop, batches_for
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step

MAX_HELD_OUT_TOKENS = 2**17
CURVE_SHARE = 0.02  # Of the training tokens, scored at each of `CURVE_POINTS`.
CURVE_POINTS = 5
BATCH_PER_WIDTH = 16  # Tokens. It gives the batches of the presets, roughly.
LR_AT_UNIT_WIDTH = 0.04  # The usual learning rate is this over the square root of the width.


class Finetuned(NamedTuple):
    model: LanguageModel
    loss_before: float  # On the held-out text, in nats a token.
    loss_after: float
    tokens: int
    passes: float  # Over the training text.
    held_out_tokens: int


def finetune(
    model: LanguageModel,
    documents: str | Iterable[str],
    *,
    tokens: int,
    lr: float | None = None,
    length: int | None = None,
    batch_tokens: int | None = None,
    held_out_share: float = 0.1,
    seed: int = 0,
    precision: str = "auto",
    snapshots: str | Path | None = None,
    tracking: Tracking | None = None,
    name: str = "model",
) -> Finetuned:
    """Train a copy of `model`. With a folder for `snapshots`, the same call again resumes."""
    asked = {"tokens": tokens, "lr": lr, "length": length, "batch_tokens": batch_tokens}
    settings = validate(Finetuning, asked | {"held_out_share": held_out_share, "seed": seed})
    runtime = validate(Runtime, {"precision": precision})
    model = deepcopy(require_ours(model, "finetune")).float()
    train, held_out = _split(_encode(model, documents), settings.held_out_share)
    budget = _budget(model, settings, len(train), len(held_out))
    # AdamW's steps are absolute, so they shrink with the scale of the embeddings.
    optimizer = OptimizerConfig(adamw_lr_scale=min(1, 10 * model.config.embedding_std))
    scored_length = min(budget.length, len(held_out) - 1)
    final_rows, curve_rows = (
        spread_rows(held_out, scored_length, count)
        for count in (MAX_HELD_OUT_TOKENS, int(CURVE_SHARE * budget.tokens))
    )
    params = {
        "train": budget.model_dump(),
        "optimizer": optimizer.model_dump(),
        "model": model.config.model_dump(),
        "parameters": count_parameters(model),
        "held_out_share": settings.held_out_share,
        "precision": precision,
    }
    fingerprint = _fingerprint(model, train, [params, seed])
    params["device"] = describe(model.device)
    about = Run(FINETUNE, name, seed).about("train", fingerprint, params)

    before = float(measure(model, final_rows)["loss"].mean())
    model.trained_length = max(model.trained_length, budget.length)
    step = Step(model, optimizer, LossWeights(), runtime, budget.batch_tokens)
    with (
        nullcontext(snapshots) if snapshots else TemporaryDirectory() as folder,
        LiveRun(tracking or Tracking(live=False), about) as live,
    ):
        Loop(
            step=step,
            batches=batches_for(model, train, budget, [seed]),
            budget=budget,
            score=lambda: {"val_loss": measure(model, curve_rows)["loss"].mean()},
            scores=CURVE_POINTS,
            snapshots=Snapshots(Path(folder, fingerprint), step.state),
            snapshot_seconds=Resume().every_seconds,
            observe=live.log,
        ).run(FINETUNE)
        after = float(measure(model, final_rows)["loss"].mean())
        live.log({"step": budget.steps, "start/val_loss": before, "final/val_loss": after})
    model.zero_grad()
    passes = budget.tokens / len(train)
    return Finetuned(model.eval(), before, after, budget.tokens, passes, final_rows[:, 1:].size)


def _encode(model: LanguageModel, documents: str | Iterable[str]) -> Tokens:
    """Each document once, in an order that owes nothing to how they were sorted."""
    texts = map(normalise, [documents] if isinstance(documents, str) else documents)
    by_digest = {Document.of(text, 0).digest: text for text in texts if text.strip()}
    shuffled = (by_digest[digest] for digest in sorted(by_digest))
    return np.concatenate([np.empty(0, TOKEN), *encode_documents(shuffled, model.tokenizer)])


def _split(text: Tokens, share: float) -> tuple[Tokens, Tokens]:
    """The end is held out, so that a single document will do."""
    cut = len(text) - min(MAX_HELD_OUT_TOKENS, int(share * len(text)))
    return text[:cut], text[cut:]


def _budget(model: LanguageModel, settings: Finetuning, train: int, held_out: int) -> Budget:
    config = model.config
    shortest = max(8, config.chunk + 1 if config.memory_names else 0)  # So that a memory is read.
    fitting = min(model.trained_length, train - 1, settings.tokens, settings.batch_tokens or train)
    length = settings.length or max(shortest, fitting)
    if length < shortest:
        raise InputError(f"this model trains on rows of at least {shortest} tokens")
    if train <= length or held_out < 2:
        raise InputError(
            f"the text has {train + held_out:,} tokens, too few to train on a row of {length:,} "
            "and hold some out"
        )
    if settings.tokens < (settings.batch_tokens or length):
        raise InputError(f"one step takes at least {settings.batch_tokens or length:,} tokens")
    usual = min(BATCH_PER_WIDTH * config.width, settings.tokens, train)
    batch = max(1, (settings.batch_tokens or usual) // length) * length
    lr = settings.lr or float(f"{LR_AT_UNIT_WIDTH * config.width**-0.5:.2g}")
    return Budget(tokens=settings.tokens // batch * batch, length=length, batch_tokens=batch, lr=lr)


def _fingerprint(model: LanguageModel, text: Tokens, settings: object) -> str:
    """Work is never resumed from other weights, text or settings."""
    digest = hashlib.sha256(repr(settings).encode())
    digest.update(text.data)
    for weight in model.state_dict().values():
        digest.update(weight.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:20]
