"""Test-time training on a corpus that the model was not trained on."""

from lpcsm.config.reading import Reading
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.layout import tokens_folder
from lpcsm.runtime.device import explain_memory
from lpcsm.tasks import adapt
from pipeline.evaluation import evaluating
from pipeline.stage import Stage


@explain_memory("Lower cms.reading.documents")
def run(stage: Stage) -> None:
    settings = stage.param("cms.reading", Reading)
    with evaluating(stage, "adapt", {"reading": settings}, ["math"], adapting=True) as each:
        math = TokenizedCorpus.open(tokens_folder("math"))
        each.result["rows"] = adapt.evaluate(each.model, settings, math.held_out, math.development)
