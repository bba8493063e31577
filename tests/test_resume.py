"""Kills, orphans and edits in the middle of a run, through real DVC."""

import os
import random
import signal
import sys
import time

import pytest
from stores import assert_in_step

SNAPSHOT = "data/scratch/train_*/*/*.snapshot"
LONGER = {"train.a.tokens": 512 * 60, "train.b.tokens": 512 * 20, "resume.every_seconds": 0}
FEW_SNAPSHOTS = {"resume.every_seconds": 60}  # For a run that will not be stopped.
CASES = {
    "our memories": {
        "model.slow_memory": "associative",
        "model.table": "ngram_table",
        "tracking.live": True,
    },
    "cms": {"model.cms_periods": [512 * 3, 512 * 7]},
    "two processes": {"runtime.processes": 2},
}


def outcome(study):
    """The weights and curves of stages A and B, without their timings."""
    found = []
    for stage in "ab":
        found.append((study.root / f"data/models/{stage}/full-0.safetensors").read_bytes())
        curve = study.read_json(f"data/results/train/{stage}/full-0.json")["curve"]
        found.append([point | {"tokens_per_second": 0} for point in curve])
    return found


@pytest.mark.parametrize("case", CASES)
def test_a_killed_run_ends_as_an_unbroken_one_does(study, tmp_path, case, request):
    study.set(LONGER | CASES[case])
    unbroken, began = study.moved_to(tmp_path / "unbroken"), time.monotonic()
    unbroken.set(FEW_SNAPSHOTS)
    unbroken.repro_forked("train_b")
    seconds, draw = time.monotonic() - began, random.Random(case)
    signals = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGKILL]
    for kill in range(request.config.getoption("kills")):
        broken = study.moved_to(tmp_path / f"broken {kill}")
        process = broken.start("dvc", "repro", "train_b")
        if kill % 2:
            time.sleep(draw.uniform(0, 0.9 * seconds))
        else:  # Most moments of so small a run are not training, so half are made to be.
            broken.wait_for(SNAPSHOT, process)
            time.sleep(draw.uniform(0, 0.3))
        os.killpg(process.pid, signals[(kill + len(case)) % len(signals)])
        process.communicate()
        broken.set(FEW_SNAPSHOTS)
        output = broken.run(*["lpcsm", "repro"] if kill % 2 else ["dvc", "repro", "train_b"])
        assert kill % 2 or "resuming at step" in output
        assert outcome(broken) == outcome(unbroken)


def test_an_orphan_hands_over_its_work_and_mlflow_is_left_whole(study):
    study.set({"train.recall.tokens": 512 * 60, "tracking.live": True, "resume.every_seconds": 0})
    process = study.start("dvc", "repro", "train_recall")
    study.wait_for(SNAPSHOT, process)
    process.kill()  # DVC alone: its trainer lives on.
    process.wait()
    orphan = study.read_json("data/scratch/train_recall@full-0.owner")[1]
    os.kill(orphan, signal.SIGSTOP)  # Or it might finish before the next one starts.
    again = study.start("dvc", "repro")
    while "orphaned" not in again.stdout.readline():
        assert again.poll() is None
    os.kill(orphan, signal.SIGCONT)
    assert "resuming at step" in again.communicate()[0]
    assert again.returncode == 0
    assert_in_step(study)


@pytest.mark.parametrize("edited", ["params.yaml", "src/lpcsm/ops/scan.py"])
def test_an_edit_during_a_run_is_not_recorded_and_the_work_is_kept(study, edited):
    study.set(LONGER)
    before, lock = (study.root / edited).read_text(), (study.root / "dvc.lock").read_text()
    process = study.start("dvc", "repro", "-s", "train_a@full-0")
    study.wait_for(SNAPSHOT, process)
    if edited == "params.yaml":
        study.set({"train.a.lr": 0.001})
    else:
        study.edit(edited)
    assert "changed while train_a@full-0 ran" in process.communicate()[0]
    assert process.returncode
    assert (study.root / "dvc.lock").read_text() == lock
    (study.root / edited).write_text(before)
    assert "resuming at step 60 of 60" in study.run("dvc", "repro", "-s", "train_a@full-0")


@pytest.mark.parametrize(
    ("changes", "resumes"),
    [
        ({"loss.stop": 0.2}, False),
        ({"runtime.precision": "bfloat16"}, False),
        ({"runtime.micro_batch_tokens": 64, "runtime.rendezvous": "elsewhere:1"}, True),
    ],
)
def test_work_is_resumed_under_other_settings_but_not_other_params(study, changes, resumes):
    study.set(LONGER)
    process = study.start("dvc", "repro", "-s", "train_a@full-0")
    study.wait_for(SNAPSHOT, process)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    study.set(changes | FEW_SNAPSHOTS)
    assert ("resuming" in study.run("dvc", "repro", "-s", "train_a@full-0")) == resumes
    assert len(study.read_json("data/results/train/a/full-0.json")["execution"]) == 1 + resumes


def test_a_stage_cannot_read_a_param_that_it_does_not_list(study):
    stages = study.root / "dvc.yaml"
    stages.write_text(stages.read_text().replace("[train, data.max_epochs,", "[train,"))
    process = study.start(sys.executable, "-m", "pipeline", "budgets")
    assert "does not list the param data.max_epochs" in process.communicate()[0]
    assert process.returncode
