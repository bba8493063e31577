"""`lpcsm rehearse`, and the estimates that `lpcsm plan` makes from it."""

import re
import shutil

import pandas as pd
import pytest
import torch
from samples import PAPER, ROOT

from lpcsm.config.base import validate
from lpcsm.config.study import Study
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.sizing import parameters_of
from lpcsm.planning.shrinking import rehearsal_params


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("preset", ["smoke", "quick", "desk", "small", "paper"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_rehearsal_keeps_the_models_and_row_lengths(preset, device):
    study = Study.read(ROOT / f"pipeline/presets/{preset}.yaml")
    small = validate(Study, rehearsal_params(study, torch.device(device)))
    assert (small.model, small.tokenizer, len(small.ablation.seeds)) == (
        study.model,
        study.tokenizer,
        1,
    )
    kinds = {"full", "associative", "sparse", "cms", "transformer", "gated_deltanet", "mamba2"}
    assert set(small.ablation.variants) == kinds & set(study.ablation.variants)
    assert [budget.length for _, budget in small.train] == [
        budget.length for _, budget in study.train
    ]
    if study == PAPER and device == "cpu":
        assert {budget.rows for _, budget in small.train} == {1}


def test_parameters_are_counted_without_building_the_model():
    study = Study.read(ROOT / "pipeline/presets/quick.yaml")
    for config in map(study.variant, study.ablation.defined):
        assert parameters_of(config, 99) == count_parameters(LanguageModel(config, 99))


def minutes(output):
    row = re.search(r"^\| +train_c \|.*~([\d,.]+) \| +~?[\d.]+ \|$", output, re.MULTILINE)
    return float(row[1].replace(",", ""))


def test_a_rehearsal_reaches_a_report_touches_no_work_and_informs_the_plan(study):
    (published := study.root / "reports/published/earlier").mkdir(parents=True)
    shutil.copy(study.root / "reports/claims.csv", published)
    study.run("git", "add", "reports/published")
    study.run("git", "commit", "--message", "Publish")
    study.set({"train.c.tokens": 512 * 10_000, "verdicts.compare_with": ["earlier"]})
    store = (study.root / "mlflow.db").read_bytes()
    output = study.run("lpcsm", "rehearse")
    assert output.index("data.long: read 3 documents") < output.index("[1/")
    assert "would be refused: train.c.tokens" in output
    runs = pd.read_csv(study.root / "reports/rehearsal/runs.csv")
    assert set(runs.stage) == {"a", "a_short", "b", "c", "recall"}
    assert not (study.root / "data/rehearsal").exists()
    assert study.run("git", "status", "--short").split() == ["M", "params.yaml"]
    assert (study.root / "mlflow.db").read_bytes() == store

    # Whatever was timed, each further million steps must add the same.
    estimates = []
    for millions in (1, 2):
        study.set({"train.c.tokens": 512 * (10_000 + millions * 10**6)})
        plan = study.run("lpcsm", "plan")
        assert "scaled from the rehearsal" in plan
        estimates.append(minutes(plan) - minutes(output))
    assert estimates[1] == pytest.approx(2 * estimates[0], abs=0.3)
    assert estimates[0] > 1
    study.set({"model.width": 64})
    assert "Times are rough" in study.run("lpcsm", "plan")


def test_a_source_that_cannot_be_read_stops_a_rehearsal_at_once(study):
    (study.root / "bad.jsonl").write_text('{"body": "No text."}')
    study.set({"data.long.source": "bad.jsonl"})
    output = study.run("lpcsm", "rehearse", fails=True)
    assert "data.long: bad.jsonl, line 1" in output
    assert "[1/" not in output
