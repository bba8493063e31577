"""Test-time training of a pretrained model on long documents, with and without CMS levels."""

import time
from functools import partial
from typing import Any

from lpcsm.config.base import TUNE
from lpcsm.config.model import Periods
from lpcsm.config.references import PretrainedReading
from lpcsm.data.documents import Side, read_documents
from lpcsm.data.token_files import Tokens
from lpcsm.errors import InputError
from lpcsm.evaluation.positions import by_position
from lpcsm.evaluation.references import long_openings
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.files import read_json, write_json
from lpcsm.layout import corpus_folder
from lpcsm.runtime.device import explain_memory
from lpcsm.tasks.adapt import best_rate, describe_arm, mean_losses
from lpcsm.tasks.base import Row
from lpcsm.usage import metered
from pipeline.pretrained import open_reference
from pipeline.stage import Stage
from pipeline.sweeps import once


@explain_memory("Lower cms.pretrained.length or top_blocks")
def run(stage: Stage) -> None:
    settings = stage.param("cms.pretrained", PretrainedReading)
    this, model, params = open_reference(stage)
    model.top_blocks = settings.top_blocks
    held_out = Documents(stage, model, settings, "held_out")
    tunes = settings.rate == TUNE
    development = Documents(stage, model, settings, "development") if tunes else None
    paths = scoring_paths(model, stage.runtime, adapting=True)
    with paths.applied(), metered("scoring"):
        rows = held_out.score((), 0)
        for periods in settings.periods:
            rate: Any = settings.rate
            if development:
                rate = best_rate(settings.rates, partial(development.loss, periods))
            rows += held_out.score(periods, rate)
    params |= {
        "reading": settings.model_dump(mode="json"),
        "corpus": read_json(corpus_folder(settings.corpus) / "about.json"),
        "fast_paths": str(paths),
    }
    result = {
        "about": this.about("reference_cms", stage.fingerprint, params),
        "rows": [{name: x for name, x in row.items() if name != "positions"} for row in rows],
        "positions": [
            {"periods": row["periods"], "document": row["document"]} | each
            for row in rows
            for each in row["positions"]
        ],
        "sweep": development.sweep if development else [],
    }
    write_json(this.result("reference_cms"), result)


class Documents:
    """The long documents of one side. Each score is kept, so that a killed stage goes on."""

    def __init__(self, stage: Stage, model: Any, settings: PretrainedReading, side: Side) -> None:
        self.stage, self.model, self.side, self.sweep = stage, model, side, list[Row]()
        wanted = settings.documents if side == "held_out" else settings.development_documents
        texts = read_documents(corpus_folder(settings.corpus), side)
        self.openings = long_openings(model.tokenizer, texts, settings.length, wanted)
        if len(self.openings) < wanted:
            raise InputError(
                f"cms.pretrained needs {wanted} {side} documents of {settings.length:,} tokens, "
                f"and data.{settings.corpus} has {len(self.openings)}. Ask for fewer or shorter "
                f"ones, or raise data.split.{side}_share"
            )

    def score(self, periods: Periods, rate: float) -> list[Row]:
        return [
            describe_arm(periods, rate) | {"document": index} | self._score(index, periods, rate)
            for index in range(len(self.openings))
        ]

    def loss(self, periods: Periods, rate: float) -> float:
        rows = self.score(periods, rate)
        loss = sum(row["loss"] for row in rows) / len(rows)
        self.sweep.append(describe_arm(periods, rate) | {"development_loss": loss})
        return loss

    def _score(self, index: int, periods: Periods, rate: float) -> Row:
        name = f"{self.side} document {index}" + f", periods {periods}, rate {rate}" * bool(rate)
        row = once(self.stage, name, lambda _: self._read(self.openings[index], periods, rate))
        print(f"{self.stage.label}: {name}: loss {row['loss']:.4f}", flush=True)
        return row

    def _read(self, tokens: Tokens, periods: Periods, rate: float) -> Row:
        began = time.perf_counter()
        losses = mean_losses(self.model, [tokens], periods, rate)
        return {
            "loss": float(losses.mean()),
            "tokens": len(tokens),
            "seconds": time.perf_counter() - began,
            "positions": by_position(losses, 1),
        }
