"""Stages side by side, and one run over several processes."""

import shutil
import sys

import pytest
from samples import PAPER
from studies import free_port, stages_run
from torch.testing import assert_close

import lpcsm
from lpcsm.config.runtime import Runtime
from lpcsm.running.slots import plan_slots, usable_gpus

# Stands in for srun: it runs its arguments once for each of two machines.
TWO_MACHINES = """
import subprocess, sys
sys.exit(max(p.wait() for p in [subprocess.Popen(sys.argv[1:]) for _ in range(2)]))
"""


def test_jobs_get_a_gpu_each_or_a_group_of_them(monkeypatch):
    def slots(jobs, **runtime):
        return plan_slots(PAPER.model_copy(update={"runtime": Runtime(**runtime)}), jobs)

    def gpus(jobs, **runtime):
        return [slot["CUDA_VISIBLE_DEVICES"] for slot in slots(jobs, **runtime)]

    monkeypatch.setattr("lpcsm.running.slots.usable_gpus", lambda: ["2", "3", "5", "7"])
    assert gpus(None) == ["2", "3", "5", "7"]
    assert gpus(3, processes=2) == ["2,3", "5,7", "2,3"]
    assert slots(2, device="cpu") == [{}, {}]


def test_a_listed_gpu_that_torch_cannot_use_is_not_counted(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "98,99")
    assert usable_gpus() == []


def test_a_parallel_run_from_nothing_equals_plain_dvc_bit_for_bit(finished, study):
    for folder in ("data", "reports", ".dvc/cache"):
        shutil.rmtree(study.root / folder)
    (study.root / "mlflow.db").unlink()
    study.set({"tracking.live": True})
    assert "cannot use the MLflow store" not in study.run("lpcsm", "repro", "--jobs", "2")
    files = [
        "data/tokenizer.model",
        "data/models/*/*",
        "reports/metrics.json",
        "reports/claims.csv",
    ]
    for path in (path for pattern in files for path in finished.root.glob(pattern)):
        assert (study.root / path.relative_to(finished.root)).read_bytes() == path.read_bytes()
    assert study.repro() == set()
    assert stages_run(study.run("lpcsm", "repro")) == set()


def test_a_failed_stage_stops_a_parallel_run_and_is_named(study):
    study.set({"train.c.lr": 1e30})
    output = study.run("lpcsm", "repro", "--jobs", "2", fails=True)
    assert "not finite at step" in output
    assert "train_c@full-0 failed" in output
    assert "report" not in stages_run(output)
    assert "c/full-0.json" in study.run(sys.executable, "-m", "pipeline", "report", fails=True)


@pytest.mark.parametrize("machines", [1, 2])
def test_two_processes_train_as_one_does(finished, study, machines):
    study.set({"runtime.processes": 2 // machines, "runtime.micro_batch_tokens": 128})
    if machines > 1:
        launcher, rendezvous = [sys.executable, "-c", TWO_MACHINES], f"127.0.0.1:{free_port()}"
        study.set(
            {"runtime.machines": 2, "runtime.launcher": launcher, "runtime.rendezvous": rendezvous}
        )
    study.repro("--force", "-s", "train_b_fixed@0")
    ours, alone = (s.read_json("data/results/train/b/full_fixed-0.json") for s in (study, finished))
    for point, expected in zip(ours["curve"][1:], alone["curve"][1:], strict=True):
        assert point["lm_loss"] == pytest.approx(expected["lm_loss"], abs=2e-3)
    assert ours["curve"][1]["grad_norm"] == pytest.approx(alone["curve"][1]["grad_norm"], rel=1e-5)
    weights = (
        lpcsm.load(s.root / "data/models/b/full_fixed-0.safetensors") for s in (study, finished)
    )
    assert_close(*(model.state_dict() for model in weights), rtol=0, atol=5e-3)
