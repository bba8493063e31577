"""Probe one model's recall, with held-out long documents as the filler."""

from lpcsm.config.probe import Positions, ProbeConfig
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.evaluation.positions import document_openings, loss_by_position
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.files import write_json
from lpcsm.layout import tokens_folder
from lpcsm.model import checkpoint
from lpcsm.recall.probe import run_probe
from lpcsm.runtime.device import choose_device, describe, explain_memory
from lpcsm.usage import metered
from pipeline.stage import Stage


@explain_memory("Lower the probe's `gaps`, or recall.positions.length")
def run(stage: Stage) -> None:
    this = stage.run
    trained_to_recall = this.stage == "recall"
    config = stage.param("recall.probe" if trained_to_recall else "probe", ProbeConfig)
    model = checkpoint.load(this.checkpoint).to(choose_device(stage.runtime))
    corpus = TokenizedCorpus.open(tokens_folder("long"))
    documents = []
    if trained_to_recall:
        positions = stage.param("recall.positions", Positions)
        documents = document_openings(corpus.held_out, positions.length, positions.documents)
    paths = scoring_paths(model, stage.runtime)
    params = {
        "probe": config.model_dump(),
        "model": model.config.model_dump(),
        "corpus": corpus.about,
        "device": describe(model.device),
        "fast_paths": str(paths),
        "parent": this.checkpoint.as_posix(),
    }
    with paths.applied(), metered("scoring"):
        result = {
            "about": this.about("probe", stage.fingerprint, params),
            "rows": run_probe(model, corpus.held_out, config),
            "positions": loss_by_position(model, documents),
        }
    write_json(this.result("probe"), result)
