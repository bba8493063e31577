"""How much work each stage of a study holds, from the params alone."""

from functools import cache
from typing import NamedTuple

from lpcsm.cells import Cell
from lpcsm.config.base import TUNE
from lpcsm.config.data import CORPORA
from lpcsm.config.model import ModelConfig
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.reading import Reading
from lpcsm.config.study import Study
from lpcsm.evaluation.documents import ADAPTING_BYTES, adapted_together
from lpcsm.hf.named_tokenizer import vocabulary_of
from lpcsm.layout import BASE, SHORT_A
from lpcsm.model.language_model import CACHED_TOKENS
from lpcsm.model.sizing import forward_flops, has_growing_state, match_size, parameters_of
from lpcsm.nested.continual import list_arms
from lpcsm.recall.probe import GROUP, list_cells

SENTENCE_TOKENS = 25  # Of a probe's statement or question, roughly.
COPIES = 2  # DVC keeps each output in its cache too.
ADAPTING_PASSES = 3  # Test-time training costs about so many forward passes.
REFERENCE_FLOPS = 3e8  # A token of a pretrained model of GPT-2's size, until a rehearsal scales it.


class Work(NamedTuple):
    amounts: dict[str, float]  # By metered activity: in FLOPs, weights updated, or bytes of text.
    parameters: int = 0
    tokens: int = 0
    disk_bytes: float = 0
    held_bytes: float = 0  # Memory that grows with the probe or the number of documents.


_matched, _parameters = cache(match_size), cache(parameters_of)


def sized_model(study: Study, variant: str) -> ModelConfig:
    return _matched(study.variant(variant), study.variant(BASE))


def _tries(study: Study, cell: Cell) -> int:
    """How many runs a `tune_` stage trains."""
    route, tuning = cell.run.route, study.tuning
    lrs = len(tuning.lrs) * (study.recipe(cell.variant, route).budget.lr == TUNE)
    tunes_weight = (
        route == "recall" and study.recall.episodes.answer_weight_of(cell.variant) == TUNE
    )
    return lrs + len(tuning.answer_weights) * tunes_weight


def work_of(study: Study, cell: Cell, text_bytes: dict[str, float]) -> Work:
    """`text_bytes` is the size of each corpus."""
    kind = cell.kind
    if kind in ("corpus", "tokens"):
        size = text_bytes[cell.values[0]]
        return Work({"text": size}, disk_bytes=COPIES * size)
    if kind == "reference":
        return _reference_work(study, cell)
    if kind == "tokenizer" and not isinstance(study.tokenizer, str):
        available = text_bytes["general"] + text_bytes["math"]
        return Work({"text": min(available, study.tokenizer.sample_megabytes * 1e6)})
    if not cell.has_model or kind == "task" or (kind == "tune" and not _tries(study, cell)):
        return Work({})

    route = cell.run.route
    config, vocabulary = sized_model(study, cell.variant), vocabulary_of(study.tokenizer)
    parameters = _parameters(config, vocabulary)

    def flops(tokens: float, length: int) -> float:
        return tokens * forward_flops(config, vocabulary, length)

    if kind == "adapt":
        reading = study.cms.reading
        tokens = reading.length * reading.documents
        weights = 2 * config.blocks * config.width * config.feed_forward
        held = ADAPTING_BYTES * weights * min(adapted_together(weights), reading.documents)
        scoring = flops(tokens * _passes(reading), min(reading.length, study.train.a.length))
        return Work({"scoring": scoring}, parameters, tokens * (1 + len(reading.periods)), 0, held)
    if kind in ("probe", "far"):
        probes = [study.recall.probe if route == "recall" else study.probe]
        rows = [
            row for x in (study.recall.far if kind == "far" else probes) for row in _probe_rows(x)
        ]
        positions = study.recall.positions
        cached = max(
            (length * max(1, min(2 * GROUP, n, CACHED_TOKENS // length)) for n, length in rows),
            default=0,
        )
        held = has_growing_state(config) * cached * config.blocks * 2 * config.width * 2
        rows += [(positions.documents, positions.length)] * (kind == "probe" and route == "c")
        scoring = sum(flops(count * length, length) for count, length in rows)
        return Work(
            {"scoring": scoring}, parameters, sum(n * length for n, length in rows), 0, held
        )

    budget, held_out = getattr(study.train, route), study.held_out
    runs, scorings = 1, [held_out.tokens, *[held_out.curve_tokens] * (held_out.curve_points + 1)]
    if cell.run.stage == SHORT_A:
        budget = budget.scaled(1 / study.verdicts.budget_ratio)
    if kind == "tune":
        runs, budget = _tries(study, cell), budget.scaled(study.tuning.budget_share)
        scorings = [held_out.tokens] * runs
    if kind == "continual":
        runs = len(list_arms(study.cms.continual, 1))
        scorings = [study.cms.continual.held_out_tokens] * 4 * (runs + 1)
    scored = sum(max(budget.length, tokens) for tokens in scorings)
    amounts = {
        "training": 3 * flops(runs * budget.tokens, budget.length),
        "updating": runs * budget.steps * parameters,
        "scoring": flops(scored, budget.length),
    }
    disk = COPIES * 4 * parameters * (kind == "train")
    return Work(amounts, parameters, runs * budget.tokens + scored, disk)


def _passes(reading: Reading) -> float:
    """The cost of all arms and their sweeps, in forward passes over the documents."""
    tries = len(reading.rates) * reading.development_documents * (reading.rate == TUNE)
    return 1 + ADAPTING_PASSES * len(reading.periods) * (1 + tries / reading.documents)


def _reference_work(study: Study, cell: Cell) -> Work:
    if cell.stage == "reference_cms":
        reading = study.cms.pretrained
        tokens = round(reading.length * reading.documents * _passes(reading))
    else:
        probed = sum(count * length for count, length in _probe_rows(study.references.probe))
        tokens = probed + len(CORPORA) * study.held_out.tokens
    return Work({"scoring": tokens * REFERENCE_FLOPS}, tokens=tokens)


def _probe_rows(probe: ProbeConfig) -> list[tuple[int, int]]:
    """How many rows each cell reads, its controls included, and their length."""
    return [
        (
            2 * probe.prompts // probe.share,
            cell.gap + (cell.identifiers + 1) * probe.share * SENTENCE_TOKENS,
        )
        for cell in list_cells(probe)
        if (cell.identifiers - 1) * SENTENCE_TOKENS <= cell.gap
    ]
