"""Score long mathematics documents, which the model was not trained on, adapting or not."""

import time
from typing import Any

import numpy as np

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.reading import Reading
from lpcsm.data.token_files import TokenizedCorpus, Tokens
from lpcsm.evaluation.documents import score_documents
from lpcsm.evaluation.positions import by_position, document_openings
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.files import write_json
from lpcsm.layout import tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.device import choose_device, describe, explain_memory
from lpcsm.usage import metered
from pipeline.stage import Stage


@explain_memory("Lower cms.reading.documents")
def run(stage: Stage) -> None:
    this = stage.run
    config = stage.param("cms.reading", Reading)
    model = checkpoint.load(this.checkpoint).to(choose_device(stage.runtime))
    corpus = TokenizedCorpus.open(tokens_folder("math"))
    documents = document_openings(corpus.held_out, config.length - 1, config.documents)
    arms = [
        Adaptation(periods=periods, rate=config.rate)
        for periods in config.periods
        if model.config.can_have_levels(len(periods))
    ]
    paths = scoring_paths(model, stage.runtime, adapting=True)
    params = {
        "reading": config.model_dump(),
        "model": model.config.model_dump(),
        "corpus": corpus.about,
        "device": describe(model.device),
        "fast_paths": str(paths),
        "parent": this.checkpoint.as_posix(),
    }
    with paths.applied(), metered("scoring"):
        rows = [row for arm in (None, *arms) if documents for row in _score(model, documents, arm)]
    about = this.about("adapt", stage.fingerprint, params)
    write_json(this.result("adapt"), {"about": about, "rows": rows})


def _score(
    model: LanguageModel, documents: list[Tokens], adaptation: Adaptation | None
) -> list[dict[str, Any]]:
    began, total = time.perf_counter(), np.zeros(len(documents[0]))
    for start, _, losses in score_documents(model, documents, adaptation):
        total[start : start + len(losses)] += losses
    periods = adaptation.periods if adaptation else ()
    arm = {
        "levels": len(periods),
        "periods": " ".join(str(period or "never") for period in periods) or "none",
        "seconds": time.perf_counter() - began,
    }
    return [arm | row for row in by_position(total / len(documents), len(documents))]
