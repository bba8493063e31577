"""Score a pretrained model on the held-out text of stages A, B and C, and probe it."""

from lpcsm.config.base import Count
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.train import HeldOutConfig
from lpcsm.data.documents import read_documents
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.data.tokenizer_kinds import read_tokenizer
from lpcsm.evaluation.references import held_out_passages
from lpcsm.files import write_json
from lpcsm.inference.probing import run_on_filler
from lpcsm.inference.scoring import evaluate
from lpcsm.layout import ROUTES, TOKENIZER, corpus_folder, tokens_folder
from lpcsm.runtime.device import explain_memory
from lpcsm.usage import metered
from pipeline.pretrained import open_reference
from pipeline.stage import Stage


@explain_memory("Lower references.probe.gaps, or take a smaller model")
def run(stage: Stage) -> None:
    this, model, params = open_reference(stage)
    ours, precision = read_tokenizer(TOKENIZER.read_bytes()), stage.runtime.precision
    budget = stage.param("held_out", HeldOutConfig).tokens
    settings, scores = stage.param("references.probe", ProbeConfig), []
    with metered("scoring"):
        for route in "abc":
            text = TokenizedCorpus.open(tokens_folder(ROUTES[route])).held_out
            length = stage.param(f"train.{route}.length", Count)
            passages = held_out_passages(ours, text, length, budget)
            score = evaluate(model, passages, precision=precision)
            scores.append({"corpus": ROUTES[route]} | score._asdict())
        filler = read_documents(corpus_folder("long"), "held_out")
        probed = run_on_filler(model, filler, settings, precision)
    for kind, rows, more in (
        ("reference", scores, {}),
        ("reference_probe", probed, {"probe": settings.model_dump()}),
    ):
        about = this.about(kind, f"{stage.fingerprint}-{kind}", params | more)
        write_json(this.result(kind), {"about": about, "rows": rows})
