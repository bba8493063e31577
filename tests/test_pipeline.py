"""What reruns, and what is written, through real DVC."""

import json
import re
import shutil

import pandas as pd
import pytest
import torch
from studies import SOURCE, stages_run

import lpcsm
from lpcsm.data.documents import read_documents
from lpcsm.layout import META_ARMS

AFTER_A = {"train_b@full-0", "train_b_fixed@0", "train_c@full-0", "probe_c@full-0"}
AFTER_A |= {"train_c_short_rows@0"}
RECALL = {"train_recall@full-0", "probe_recall@full-0"}


def test_the_reports_have_their_fixed_names_and_columns(finished):
    reports = finished.root / "reports"
    columns = {
        "runs": "stage variant seed parameters tokens val_loss unigram_loss bits_per_byte "
        "tokens_per_second checkpoint source epochs",
        "probe": "stage variant seed gap identifiers prompts key_ce control_ce exact_match "
        "attention_reach trained_length condition",
        "claims": "claim paper ours ci_low ci_high p_adjusted verdict",
    }
    for name, wanted in columns.items():
        assert set(wanted.split()) <= set(pd.read_csv(reports / f"{name}.csv").columns)
    assert set(pd.read_csv(reports / "claims.csv").verdict) == {"inconclusive"}  # One seed.
    page = (reports / "report.html").read_text()
    assert page.count('src="data:image/png') == len(list((reports / "figures").iterdir())) >= 5
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert SOURCE.replace("<b>", "&lt;b&gt;") in page


def test_every_listed_checkpoint_loads_and_runs(finished):
    for run in pd.read_csv(finished.root / "reports/runs.csv").itertuples():
        model = lpcsm.load(finished.root / run.checkpoint)
        assert sum(p.numel() for p in model.parameters()) == run.parameters
        output = model(torch.tensor([model.tokenizer.encode("Fellow citizens")]))
        assert output.logits.isfinite().all()


def test_stage_bs_arms_differ_in_the_controller_alone(finished):
    adaptive, fixed = (
        finished.read_json(f"data/results/train/b/{name}-0.json") for name in ("full", "full_fixed")
    )
    assert adaptive["about"]["params"]["parent"] == fixed["about"]["params"]["parent"]
    assert fixed["final"]["final/ratio_spread"] < 1e-6 < adaptive["final"]["final/ratio_spread"]
    for measure in ("sparse_ratio", "lm_loss"):  # The first step: the same weights and batch.
        assert fixed["curve"][1][measure] == pytest.approx(adaptive["curve"][1][measure], abs=0.01)


def test_no_document_is_on_two_sides(finished):
    sides = [
        {
            text
            for folder in finished.root.glob("data/corpora/*")
            for text in read_documents(folder, side)
        }
        for side in ("train", "development", "held_out")
    ]
    assert all(sides)
    assert len(set.union(*sides)) == sum(map(len, sides))


def test_nothing_reruns_until_something_changes_and_the_report_trains_nothing(study):
    study.set({"tracking.live": True, "resume.every_seconds": 1})
    assert study.repro("report") == set()
    study.edit("src/lpcsm/reporting/claims.py")
    assert study.repro("report") == {"report"}


def test_of_the_runtime_only_precision_retrains_and_mixed_paths_are_marked(study):
    moved = {"threads": 2, "micro_batch_tokens": 64, "processes": 2, "rendezvous": "a:1"}
    study.set({f"runtime.{key}": value for key, value in moved.items()})
    study.set({f"runtime.{key}": False for key in ("compile", "kernels", "cuda_graph")})
    assert study.repro("report") == set()
    assert "*(mixed paths)*" not in (study.root / "reports/report.md").read_text()

    had_it = "onednn" in pd.read_csv(study.root / "reports/runs.csv").path[0]
    study.set({"runtime.processes": 1, "runtime.threads": 1, "runtime.onednn": not had_it})
    study.repro("--force", "-s", "train_b_fixed@0")
    study.repro("report")
    claims = pd.read_csv(study.root / "reports/claims.csv")
    assert list(claims.claim[claims.mixes_paths]) == ["adaptive_control"]
    assert "*(mixed paths)*" in (study.root / "reports/report.md").read_text()

    study.set({"runtime.precision": "bfloat16"})
    assert study.repro("train_a") == {"train_a@full-0"}


def test_editing_stage_b_reruns_b_and_what_follows(study):
    output = study.run("dvc", "exp", "run", "-S", "train.b.lr=3e-3")
    assert stages_run(output) == {"budgets", *AFTER_A, *RECALL, "report"}
    changes = json.loads(study.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert "val_loss.b.full" in changes
    assert "val_loss.a.full" not in changes
    assert "index.html" in study.run("dvc", "plots", "show")


def test_a_new_variant_or_seed_runs_only_its_cells_and_a_removed_one_is_gone(study):
    study.set({"ablation.variants.wide": {"window": 24}})
    cells = {"train_a@wide-0", "train_a_short@wide-0", "probe_a@wide-0"}
    assert study.repro_forked("report") == cells | {"report"}
    study.set({"ablation.variants": {"full": {}}, "ablation.seeds": [0, 7]})
    cells = {"train_a@full-0", "probe_a@full-0", "adapt_a@full-0", "continual@full-0", *AFTER_A}
    cells |= {"train_a_short@full-0"}
    assert study.repro_forked() == {cell.replace("0", "7") for cell in cells} | {"report"}
    runs = pd.read_csv(study.root / "reports/runs.csv")
    assert set(runs.seed) == {0, 7}
    assert "wide" not in set(runs.variant)

    # As a further seed it keeps its part in the paper's experiments, from DVC's cache.
    study.set({"ablation.seeds": [0], "ablation.more": {"variants": ["full"], "seeds": [7]}})
    (published := study.root / "reports/published/both").mkdir(parents=True)
    shutil.copy(study.root / "reports/claims.csv", published)
    study.set({"verdicts.compare_with": ["both"]})
    assert study.repro_forked() == {"report"}
    assert pd.read_csv(study.root / "reports/runs.csv").equals(runs)
    seeds = pd.read_csv(study.root / "reports/claims.csv", index_col="claim").seeds
    assert list(seeds[["adaptive_control", "long_context", "cms_frontier"]]) == [2, 2, 1]
    assert "## Beside both" in (study.root / "reports/report.md").read_text()


def test_the_meta_stage_has_a_control_and_both_are_scored_by_adapting(study):
    study.set({"cms.grid.meta": ["full"]})
    arms = {f"{kind}_meta@full-{arm}-0" for kind in ("train", "adapt") for arm in META_ARMS}
    assert study.repro_forked() == arms | {"budgets", "report"}
    adapting, control = (
        study.read_json(f"data/results/train/meta/full_{arm}-0.json")["curve"] for arm in META_ARMS
    )
    assert adapting[0] == control[0]
    assert adapting[1]["lm_loss"] != control[1]["lm_loss"]
    scored = pd.read_csv(study.root / "reports/adapt.csv").groupby("variant").levels.agg(list)
    assert scored.to_dict() == {"full": [0, 1, 2], "full_adapting": [0, 2], "full_control": [0, 2]}


def test_editing_the_users_text_reruns_what_used_it(study):
    study.append(SOURCE, json.dumps({"text": "One more document. " * 9}) + "\n")
    assert study.repro("tokenizer") == {"corpus@general", "corpus@math", "tokenizer"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probe.promts": 3}, "probe.promts: unknown key"),
        ({"data.long.source": "absent/*.txt"}, "data.long.source"),
        ({"train.c.tokens": 1e9}, "data.max_epochs"),
    ],
)
def test_bad_params_fail_by_name_before_any_training(study, changes, message):
    study.set(changes | {"train.a.lr": 0.001})
    output = study.run("dvc", "repro", fails=True)
    assert message in output
    assert stages_run(output) <= {"budgets"}
