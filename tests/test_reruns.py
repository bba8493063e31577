"""An edit reruns just what it affects, through real DVC; and the user chooses what runs."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from samples import ROOT
from studies import SOURCE, stages_run

TRAINED = {"train_a@full-0", "train_b@full-0", "train_c@full-0", "train_recall@full-0"}
LEAKING = """
from lpcsm.model.mixers.base import Mixer

class Peek(Mixer):
    def forward(self, h, carried, place):
        return h.roll(-1, 1), ()
"""


def test_comments_docstrings_formatting_and_unused_modules_rerun_nothing(study):
    for file in ("src/lpcsm/model/block.py", "pipeline/train.py", "src/lpcsm/layout.py"):
        study.edit(file, '."""\n', '. More."""\n# A comment.\n')
    study.run("ruff", "format", "--line-length=60", "src", "pipeline")
    (study.root / "src/lpcsm/model/mixers/unused.py").write_text(LEAKING)
    assert study.repro("report") == set()


def test_an_edit_to_a_memory_retrains_only_the_variants_that_have_it(study):
    study.set({"ablation.variants.associative": {"slow_memory": "associative"}})
    own = {
        "train_a@associative-0",
        "train_a_short@associative-0",
        "probe_a@associative-0",
        "report",
    }
    assert study.repro_forked("report") == own
    assert study.repro("report") == set()
    study.edit("src/lpcsm/model/mixers/associative.py", "INPUT_SHARE = 0.3", "INPUT_SHARE = 0.4")
    assert stages_run(study.run("dvc", "exp", "run")) == own
    study.edit("src/lpcsm/ops/kernels/delta.py")
    assert study.repro("train_a") == {"train_a@associative-0"}


@pytest.mark.parametrize(
    ("edit", "retrained"),
    [
        (["src/lpcsm/ops/scan.py"], TRAINED),
        (["src/lpcsm/layout.py", '"c": "long"', '"c": "general"'], TRAINED),
        (["src/lpcsm/recall/episodes.py"], {"train_recall@full-0"}),
    ],
)
def test_an_edit_to_shared_code_or_a_route_retrains_all_that_it_affects(study, edit, retrained):
    study.edit(*edit)
    assert {
        name for name in study.repro_forked("train_recall") if name.startswith("train")
    } == retrained


def test_a_matched_variant_follows_the_size_of_full_but_not_its_learning_rate(study):
    study.set({"ablation.variants.twin": {"mhc": False, "match_size": "feed_forward"}})
    study.repro("train_a")
    study.set({"ablation.variants.full": {"lr": {"a": 0.004}, "momentum": 0.5}})
    assert study.repro("train_a") == {"train_a@full-0"}
    params = study.read_json("data/results/train/a/full-0.json")["about"]["params"]
    assert (params["train"]["lr"], params["optimizer"]["momentum"]) == (0.004, 0.5)
    study.set({"ablation.variants.full": {"feed_forward": 64}})
    assert study.repro("train_a") == {"train_a@full-0", "train_a@twin-0"}


def test_a_repeated_document_is_counted_in_the_report_and_retrains_nothing(study):
    study.append(SOURCE, (study.root / SOURCE).read_text().partition("\n")[0] + "\n")
    assert study.repro("report") == {"corpus@general", "corpus@math", "corpus@long", "report"}
    assert "| 1 | 0 | 0 | 0 | 1 |" in (study.root / "reports/report.md").read_text()


def test_code_that_no_import_statement_names_cannot_give_a_result(study):
    study.append("pipeline/budgets.py", '__import__("lpcsm.nested.levels")\n')
    assert "loaded lpcsm/nested" in study.run("dvc", "repro", "budgets", fails=True)


def test_a_leaking_mixer_is_refused_before_it_trains(study):
    (study.root / "mixers").mkdir()
    (study.root / "mixers/peek.py").write_text(LEAKING)
    study.set({"ablation.variants.cheat": {"mixer": "peek"}})
    assert "the mixer `peek` is refused" in study.run("lpcsm", "repro", fails=True)
    assert not [path for path in study.root.glob("data/*/**/cheat-0.*") if "tune" not in path.parts]


def test_every_extra_experiment_can_be_switched_off(study):
    off = ["recall.grid.variants", *(f"cms.grid.{n}" for n in ("reading", "continual", "tradeoff"))]
    study.set(dict.fromkeys(off, ()) | {"train.recall.tokens": 512 * 10**6})
    assert study.repro() == {"budgets", "report"}
    report = (study.root / "reports/report.md").read_text()
    assert not [
        title for title in ("## Recall", "## Forgetting", "## Test-time") if title in report
    ]


def test_targets_run_the_papers_stages_first_and_a_partial_report_says_what_is_missing(study):
    study.set({"train.a.lr": 0.01, "ablation.variants.a_twin": {"window": 8}})
    assert "nothing to report" in study.run("lpcsm", "report", fails=True)
    assert "no stage is named" in study.run("lpcsm", "repro", "absent", fails=True)
    output = study.run("lpcsm", "repro", "--jobs", "1", "train_a", "train_b@full-0")
    assert stages_run(output) == {"budgets", "train_a@full-0", "train_b@full-0", "train_a@a_twin-0"}
    assert output.index("train_b@full-0") < output.index("train_a@a_twin-0")
    study.run("lpcsm", "report")
    assert set(pd.read_csv(study.root / "reports/partial/runs.csv").stage) == {"a", "b"}
    assert "`train_c@full-0`" in (study.root / "reports/partial/report.md").read_text()


def test_any_evaluation_shows_in_dvcs_metrics_and_plots(study):
    study.set(
        {"cms.reading.rate": 0.003, "tasks.use": {"positions": {"length": 64, "documents": 2}}}
    )
    assert study.repro() == {"adapt_a@full-0", "task@positions-a-full-0", "report"}
    changes = json.loads(study.run("dvc", "metrics", "diff", "--json"))["reports/metrics.json"]
    assert {"adapt.a.full.loss.64.256", "positions.a.full.loss.64"} <= changes.keys()
    plots = study.run("dvc", "plots", "show", "--json")
    for name in ("positions", "train_a", "train_b", "train_c", "train_recall"):
        assert f"reports/plots/{name}.csv" in plots


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("lpcsm.model.checkpoint", "dvc mlflow datasets"),
        ("pipeline.train", "dvc mlflow datasets"),
        ("pipeline.report", "torch"),
        ("pipeline.check", "torch datasets"),
        ("pipeline.track", "torch mlflow"),
        ("lpcsm.cli", "torch numpy pydantic"),
    ],
)
def test_slow_or_optional_libraries_stay_unimported(module, absent):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not set(absent.split()) & set(loaded)
