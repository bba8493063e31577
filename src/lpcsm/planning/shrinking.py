"""The params of a rehearsal: the true models and row lengths, and little of everything else."""

from pathlib import Path
from typing import Any

import torch

from lpcsm.config.data import CORPORA, Corpus
from lpcsm.config.model import ModelConfig
from lpcsm.config.study import Study
from lpcsm.hf.named_tokenizer import vocabulary_of
from lpcsm.hf.names import local_path
from lpcsm.layout import BASE
from lpcsm.model.sizing import has_growing_state
from lpcsm.runtime.device import micro_batch_rows

STEPS = {"cpu": 3, "cuda": 12}  # Most of them must come after the warm-up.
PROMPTS = {"cpu": 2, "cuda": 20}
MAX_LOCAL_MEGABYTES = 200
HUB_DRAWS = 8
BYTES_PER_TOKEN_LEARNED = 500  # Text enough for the tokenizer to fill its vocabulary.


def rehearsal_params(study: Study, device: torch.device) -> dict[str, Any]:
    params = study.model_dump(mode="json")
    for name in CORPORA:
        params["data"][name] |= _sample(getattr(study.data, name), vocabulary_of(study.tokenizer))
    params["data"]["max_epochs"] = 1e6  # The real budgets are judged apart.
    params["verdicts"]["compare_with"] = []  # The rehearsal's folder has no published studies.
    _choose_arms(params, study)
    if isinstance(study.tokenizer, str):
        params["tokenizer"] = _from_anywhere(study.tokenizer)
    references = study.references.models.items()
    params["references"]["models"] = {name: _from_anywhere(model) for name, model in references}

    for stage, budget in study.train:
        rows = budget.rows
        if device.type == "cpu":  # One micro-batch, which from 2,048 tokens on is one row.
            most = micro_batch_rows(study.runtime, device, budget.length, adapting=False)
            processes = 1 if stage == "continual" else study.runtime.world_size
            rows = processes * max(n for n in range(1, most + 1) if rows // processes % n == 0)
        batch = rows * budget.length
        params["train"][stage] |= {"batch_tokens": batch, "tokens": STEPS[device.type] * batch}
    params["held_out"] = {
        "tokens": params["train"]["a"]["batch_tokens"],
        "curve_tokens": 1,
        "curve_points": 1,
    }

    for probe in (params["probe"], params["recall"]["probe"], params["references"]["probe"]):
        short = {"gaps": sorted(probe["gaps"])[:2], "condition_gaps": [min(probe["gaps"])]}
        probe |= short | {"prompts": PROMPTS[device.type], "identifiers": [1], "share": 1}
    params["recall"]["far"] = [params["recall"]["probe"]]
    length = min(study.recall.positions.length, study.train.c.length)
    params["recall"]["positions"] = {"length": length, "documents": 1}

    cms, continual = params["cms"], params["train"]["continual"]
    levels = max(2, len(study.variant(BASE).cms_periods))
    cms["continual"] |= {
        "periods": [continual["batch_tokens"] * (1 + level) for level in range(levels)],
        "lr_scales": [min(study.cms.continual.lr_scales)],
        "held_out_tokens": 1,
    }
    continual["tokens"] = max(continual["tokens"], *cms["continual"]["periods"])
    for reading in (cms["reading"], cms["pretrained"]):
        reading |= {"documents": 1, "development_documents": 1, "rates": reading["rates"][:1]}
        reading["periods"] = [max(reading["periods"], key=len)]
    tuning = params["tuning"]
    tuning |= {"lrs": tuning["lrs"][:1], "answer_weights": tuning["answer_weights"][:1]}
    tuning["budget_share"] = 1
    cms["tradeoff"]["seeds"] = 1
    return params


def _from_anywhere(name: str) -> str:
    """The rehearsal runs in another folder."""
    return str(path.absolute()) if (path := local_path(name)) else name


def _sample(corpus: Corpus, vocabulary: int) -> dict[str, object]:
    if corpus.source.startswith("hf:"):
        enough = max(4, vocabulary * BYTES_PER_TOKEN_LEARNED / 1e6)
        return {"megabytes": min(corpus.megabytes, enough), "draws": min(corpus.draws, HUB_DRAWS)}
    source = corpus.source
    if not source.startswith("package:"):  # The rehearsal runs in another folder.
        source = str(Path(source).expanduser().absolute())
    return {"source": source, "megabytes": min(corpus.megabytes, MAX_LOCAL_MEGABYTES)}


def _choose_arms(params: dict[str, Any], study: Study) -> None:
    """One seed; and `full`, with each variant that is the first to have some kind of part."""
    grid, recall, cms = params["ablation"], params["recall"]["grid"], params["cms"]["grid"]
    chosen: list[str] = []
    seen: set[str] = set()
    for name in (BASE, *grid["continued"], *grid["variants"]):
        if new := kinds_of_part(study.variant(name)) - seen:
            chosen.append(name)
            seen |= new
    cms["reading"], cms["meta"] = cms["reading"][:1], cms["meta"][:1]
    recall["variants"] = [n for n in recall["variants"] if n in chosen] or recall["variants"][:1]
    recall["far"] = [name for name in recall["far"] if name in recall["variants"]][:1]
    tasks = params["tasks"]
    tasks |= {"stages": tasks["stages"][:1], "variants": tasks["variants"][:1]}
    chosen += [*recall["variants"], *cms["reading"], *cms["meta"], *tasks["variants"]]
    params["claims"], params["verdicts"]["margins"] = {}, {}  # Their variants may be left out.
    grid["variants"] = {name: grid["variants"][name] for name in chosen}
    grid["continued"] = [name for name in grid["continued"] if name in chosen]
    grid["more"] = {"variants": [], "seeds": []}
    grid["seeds"] = recall["seeds"] = recall["seeds"][:1]
    episodes = params["recall"]["episodes"]
    weights = episodes["answer_weight_by_variant"].items()
    episodes["answer_weight_by_variant"] = {name: w for name, w in weights if name in chosen}


def kinds_of_part(config: ModelConfig) -> set[str]:
    kinds = set(config.part_names)
    kinds |= {"growing state"} if has_growing_state(config) else set()
    return kinds | ({config.cms_arrangement} if len(config.cms_periods) > 1 else set())
