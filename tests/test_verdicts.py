"""Verdicts, their controls and fair tuning, through the real pipeline."""

import pandas as pd
import pytest
from stores import assert_in_step
from studies import stages_run

from lpcsm.errors import InputError
from lpcsm.training.tuning import search


def test_a_harmful_variant_is_found_and_a_copy_of_full_is_not(study):
    worse = {"control": "full", "stage": "a", "direction": "higher"}
    study.set(
        {
            "ablation.seeds": [0, 1, 2],
            "ablation.variants": {"full": {}, "harmed": {"lr": 1e-3}, "copy": {"init_seed": 1}},
            "claims": {name: worse | {"variant": name} for name in ("harmed", "copy")},
        }
    )
    study.repro_forked("train_a")
    study.run("lpcsm", "report")
    claims = pd.read_csv(study.root / "reports/partial/claims.csv", index_col="claim")
    assert claims.verdict["harmed"] == "supported"
    assert claims.verdict["copy"] in ("negligible", "inconclusive")
    assert claims.seed_sd["copy"] > 0


def test_a_diverging_stage_c_contradicts_stability(study):
    study.set({"train.c.lr": 3, "recall.grid.variants": []})
    study.repro_forked("report")
    claims = pd.read_csv(study.root / "reports/claims.csv", index_col="claim")
    assert claims.verdict["long_context"] == "contradicted"


def test_the_controls_differ_in_one_thing(finished):
    def result(name):
        return finished.read_json(f"data/results/train/{name}-0.json")

    long, short = (result(f"c/{name}") for name in ("full", "full_short_rows"))
    assert long["curve"][0] == short["curve"][0]  # The same parent, scored on the same rows.
    assert long["curve"][1]["lm_loss"] == pytest.approx(short["curve"][1]["lm_loss"], abs=0.02)
    budgets = [each["about"]["params"]["train"] for each in (long, short)]
    assert budgets[0] == budgets[1] | {"length": 2 * budgets[1]["length"]}

    long, short = (result(f"{stage}/full")["curve"] for stage in ("a", "a_short"))
    assert long[0] == short[0]
    assert long[-1]["tokens"] == 4 * short[-1]["tokens"]
    assert short[-1]["lr"] < short[1]["lr"]


def test_tune_picks_on_development_text_and_a_number_is_used_as_written(study):
    def trained_with(name):
        return study.read_json(f"data/results/train/{name}-0.json")["about"]["params"]

    sweeps = {"lrs": [1e30, 1e-9, 1, 0.002], "answer_weights": [0.1, 0.2], "budget_share": 0.5}
    study.set({"tuning": sweeps})
    assert "train_" not in study.run("lpcsm", "plan")  # Nothing says `tune` yet.
    study.set({"train.c.lr": "tune", "recall.episodes.answer_weight": "tune"})
    output = study.run("lpcsm", "repro")
    assert "train_b@full-0" not in stages_run(output)
    assert "warning: recall/full: the best answer_weight" in output
    assert "warning: c/full" not in output
    assert {trained_with(f"c/{n}")["train"]["lr"] for n in ("full", "full_short_rows")} == {0.002}
    assert trained_with("recall/full")["tuned"]["answer_weight"] in (0.1, 0.2)
    report = (study.root / "reports/report.md").read_text()
    assert all(text in report for text in ("| diverged |", "**Warning** for `full`"))
    assert "tune/c/full-0" in assert_in_step(study)

    output = study.run("dvc", "exp", "run", "-S", "train.c.lr=0.007", "train_c")
    assert "development loss" not in output
    assert trained_with("c/full")["train"]["lr"] == 0.007


def test_settings_are_swept_one_after_another():
    def loss(settings):
        return None if settings["lr"] == 9 else (settings["weight"] - 1) ** 2 - settings["lr"]

    chosen, rows = search({"weight": [1, 2, 3], "lr": [1, 5, 9]}, loss)
    assert chosen == {"weight": 1, "lr": 5}
    assert [row["development_loss"] for row in rows] == [-5, -4, -1, -1, -5, None]
    with pytest.raises(InputError, match="every lr"):
        search({"lr": [9]}, loss)


def test_a_study_that_chooses_is_refused_early_without_development_text(study):
    study.set({"data.split.development_share": 0})
    assert "data.split.development_share" in study.run("lpcsm", "repro", "budgets", fails=True)
