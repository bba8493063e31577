"""Hugging Face models, scored, probed and adapted by the code that serves ours."""

import json
import math

import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from lm_eval.utils import get_rolling_token_windows
from pretrained import CONTEXT, save_model, trained_tokenizer
from samples import VARIANTS, prose, speaking_model
from stores import assert_in_step
from torch.testing import assert_close

import lpcsm
from lpcsm.cli import main
from lpcsm.config.verdicts import Verdicts
from lpcsm.errors import InputError
from lpcsm.inference.precision import inference_paths
from lpcsm.reporting.reference_cms_section import judge_arms
from lpcsm.training.test_time import level_matrices

WITH_MLPS = ["gpt2", "llama", "mistral", "phi3", "opt"]
# Shorter than a window, of several windows and a bit, and between.
TEXTS = [prose()[0][:40], prose()[1][:700], "", prose()[2][:200], "naïve ∑ <|endoftext|>"]


def harness_loss(logits_of, tokens, end, context):
    """The total, in the windows that lm-evaluation-harness cuts."""
    total = 0
    for inputs, targets in get_rolling_token_windows(tokens, end, context, 1):
        logits = logits_of(torch.tensor([inputs])).logits[0, -len(targets) :]
        total += F.cross_entropy(logits, torch.tensor(targets), reduction="sum").item()
    return total


@pytest.mark.parametrize("architecture", [*WITH_MLPS, "mamba"])
def test_the_score_is_that_of_the_harness_windows(tmp_path, architecture):
    network, tokenizer = save_model(tmp_path, architecture), trained_tokenizer("byte_level")
    model = lpcsm.load(tmp_path)
    encoded = [tokenizer.encode(text, split_special_tokens=True) for text in TEXTS]
    context = 2048 if architecture == "mamba" else CONTEXT
    total = sum(harness_loss(network, ids, tokenizer.eos_token_id, context) for ids in encoded)
    score = lpcsm.evaluate(model, TEXTS)
    assert (score.documents, score.tokens) == (4, sum(map(len, encoded)))
    size = len("".join(TEXTS).encode())
    assert score.bits_per_byte == pytest.approx(total / math.log(2) / size, rel=1e-5)

    tokens = torch.tensor([encoded[1][:30], encoded[3][:30]])
    state, whole = model(tokens[:, :11]).state, network(tokens).logits
    assert_close(model(tokens[:, 11:], state).logits, whole[:, 11:], atol=1e-4, rtol=0)
    second = model(tokens[1:, 11:], state.select(torch.tensor([1])))
    assert_close(second.logits, whole[1:, 11:], atol=1e-4, rtol=0)


def test_our_transformer_is_scored_in_the_same_windows(tokenizer):
    model = speaking_model(tokenizer, VARIANTS["transformer"])
    total = sum(harness_loss(model, tokenizer.encode(t), model.end, 32) for t in TEXTS)
    score = lpcsm.evaluate(model, TEXTS)
    assert score.loss * score.tokens == pytest.approx(total, rel=1e-5)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "mistral"])
def test_bfloat16_is_proven_and_close(tmp_path, architecture):
    save_model(tmp_path, architecture)
    model = lpcsm.load(tmp_path)
    assert inference_paths(model, "bfloat16", adapting=True).bfloat16
    fast, plain = (lpcsm.evaluate(model, TEXTS, precision=p).loss for p in ("bfloat16", "float32"))
    assert fast != plain
    assert fast == pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize("architecture", WITH_MLPS)
def test_levels_keep_the_output_and_adapt_each_document_apart(tmp_path, architecture):
    save_model(tmp_path, architecture)
    model, tokens = lpcsm.load(tmp_path), torch.randint(400, (2, 20))
    before, cut = model(tokens).logits, model.with_levels([None] * 3)
    assert_close(cut(tokens).logits, before, atol=1e-5, rtol=0)
    assert {level for _, level, _ in level_matrices(cut)} == {0, 1, 2}

    def total(texts, **settings):
        score = lpcsm.evaluate(model, texts, **settings)
        return score.loss * score.tokens

    adapting = {"adapt": True, "periods": [16, 32, None], "rate": 0.05}
    assert total(TEXTS, **adapting) == pytest.approx(sum(total(t, **adapting) for t in TEXTS if t))
    repeating = "We meet again. " * 12
    assert total(repeating, **adapting) < total(repeating) - 1
    assert total(TEXTS, adapt=True, periods=[16]) < total(TEXTS) + 4 * math.log(2)
    assert total(TEXTS, **adapting | {"rate": 1e-9}) == pytest.approx(total(TEXTS), rel=1e-5)
    assert torch.equal(model(tokens).logits, before)


def test_the_probe_sees_a_statement_only_inside_the_context(tmp_path, capsys):
    save_model(tmp_path / "my model", max_position_embeddings=128)
    (tmp_path / "filler.txt").write_text(prose()[0])
    options = ["--filler", str(tmp_path / "filler.txt"), "--prompts", "4", "--json"]
    main(["probe", str(tmp_path / "my model"), "--gaps", "8", "128", *options])
    near, far = json.loads(capsys.readouterr().out)
    assert near["key_ce"] != pytest.approx(near["control_ce"], abs=1e-5)
    assert far["key_ce"] == pytest.approx(far["control_ce"], abs=1e-6)
    assert far["attention_reach"] == 128


def test_what_cannot_be_done_is_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for architecture in ("gpt2", "bert", "mamba"):
        save_model(tmp_path / architecture, architecture)
    (tmp_path / "empty").mkdir()
    refusals = {
        "depend on later tokens": lambda: lpcsm.load("bert"),
        "cannot load empty as a causal language model": lambda: lpcsm.load("empty"),
        "a/full-9: there is no such file": lambda: lpcsm.load("data/models/a/full-9"),
        "mine.safetensors: there is no such": lambda: lpcsm.load("mine.safetensors"),
        "no plain MLPs": lambda: lpcsm.evaluate(lpcsm.load("mamba"), "Text.", adapt=True),
        "only lpcsm's own": lambda: lpcsm.finetune(lpcsm.load("gpt2"), prose(), tokens=999),
        "at most 64 tokens": lambda: lpcsm.load("gpt2")(torch.zeros(1, 65, dtype=torch.long)),
    }
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()


def test_a_models_own_code_is_never_run(tmp_path):
    save_model(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(own))
    with pytest.raises(InputError, match="custom code"):
        lpcsm.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_arms_are_judged_by_differences_paired_over_documents():
    arms = {"none": (0, 0), "8": (1, -0.05), "8 16": (2, -0.05), "4 8": (2, 0.04)}
    rows = [
        {"periods": periods, "levels": levels, "document": index}
        | {"loss": 2 + index / 5 + effect + 0.001 * math.sin(index * len(periods))}
        for periods, (levels, effect) in arms.items()
        for index in range(12)
    ]
    verdicts = judge_arms(pd.DataFrame(rows), Verdicts(budget_ratio=4))
    assert verdicts.set_index(["arm", "control"]).verdict.to_dict() == {
        ("8", "none"): "supported",
        ("8 16", "none"): "supported",
        ("4 8", "none"): "contradicted",
        ("8 16", "8"): "negligible",
        ("4 8", "8"): "contradicted",
    }


def test_references_and_their_cms_stage_reach_the_report_and_mlflow(study):
    save_model(study.root / "my model", "llama", max_position_embeddings=128)
    reading = {"corpus": "long", "length": 96, "documents": 3, "development_documents": 1}
    reading |= {"rate": "tune", "rates": [0.01, 0.1], "periods": [[32], [32, 64]]}
    study.set({"references.models": {"tiny": "my model"}, "cms.grid.pretrained": ["tiny"]})
    study.set({"references.probe": {"prompts": 2, "gaps": [8, 128]}, "cms.pretrained": reading})
    assert study.repro_forked() == {"budgets", "reference@tiny", "reference_cms@tiny", "report"}

    scores = pd.read_csv(study.root / "reports/references.csv").set_index("corpus")
    ours = pd.read_csv(study.root / "reports/runs.csv").query("stage == 'a'").iloc[0]
    our_bytes = ours.val_loss * ours.val_tokens / math.log(2) / ours.bits_per_byte
    assert scores.bytes["general"] == pytest.approx(our_bytes, abs=4)
    cms = pd.read_csv(study.root / "reports/reference_cms.csv")
    assert cms.groupby("levels").document.nunique().to_dict() == {0: 3, 1: 3, 2: 3}
    report = (study.root / "reports/report.md").read_text()
    assert all(x in report for x in ("| tiny (pretrained) |", "Periods 32 64 give a lower loss"))
    assert "recall/gain" in assert_in_step(study)["reference_probe/pretrained/tiny-0"].data.metrics

    save_model(study.root / "my model", "llama", max_position_embeddings=128)
    study.run("dvc", "repro", "-s", "check")
    assert "reference@tiny" in study.run("dvc", "status", "reference")
