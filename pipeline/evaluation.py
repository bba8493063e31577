"""What every stage that evaluates a trained model does around its task."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from lpcsm.config.base import Section
from lpcsm.data.token_files import TokenizedCorpus
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.files import write_json
from lpcsm.layout import tokens_folder
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.device import choose_device, describe
from lpcsm.tasks.base import HeldOut
from lpcsm.usage import metered
from pipeline.stage import Stage


class Evaluation(NamedTuple):
    model: LanguageModel
    held_out: HeldOut
    result: dict[str, Any]  # To fill with `rows`; it is written at the end.


@contextmanager
def evaluating(
    stage: Stage,
    kind: str,
    settings: Mapping[str, Section],
    corpora: list[str],
    adapting: bool = False,
) -> Iterator[Evaluation]:
    this = stage.cell.run
    model = checkpoint.load(this.checkpoint).to(choose_device(stage.runtime))
    opened = {name: TokenizedCorpus.open(tokens_folder(name)) for name in corpora}
    paths = scoring_paths(model, stage.runtime, adapting)
    params = {name: section.model_dump(mode="json") for name, section in settings.items()} | {
        "model": model.config.model_dump(),
        "device": describe(model.device),
        "fast_paths": str(paths),
        "parent": this.checkpoint.as_posix(),
    }
    params |= {"corpus": opened[corpora[0]].about} if len(corpora) == 1 else {}
    result = {"about": this.about(kind, stage.fingerprint, params)}
    with paths.applied(), metered("scoring"):
        yield Evaluation(model, {name: corpus.held_out for name, corpus in opened.items()}, result)
    write_json(this.result(kind), result)
