"""`lpcsm repro` goes on from whatever a kill leaves, and says why a stage failed."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from itertools import cycle

import psutil
import pytest
from filelock import FileLock
from stores import assert_in_step
from studies import StudyCopy, stages_run

from lpcsm.errors import InputError
from lpcsm.running import lock_file, stages
from lpcsm.running.graph import open_repo

SNAPSHOT = "data/scratch/train_*/*/*.snapshot"


def weights(study):
    return {
        path.name + path.parent.name: path.read_bytes()
        for path in study.root.glob("data/models/*/*")
    }


def cut(path, share):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])


def claim_by_a_stranger(root):
    """A killed run's process id, which a later process has been given."""
    claims = {"write": {str(root / "data/sources"): {"pid": os.getpid(), "cmd": "dvc repro"}}}
    (root / ".dvc/tmp/rwlock").write_text(json.dumps(claims))
    os.utime(root / ".dvc/tmp/rwlock", (0, psutil.Process().create_time() - 60))


def without_git(root):
    shutil.rmtree(root / ".git")
    subprocess.run(["git", "init", "--quiet", root], check=True)


def half_written_run_cache(root):
    for folder in root.glob(".dvc/cache/runs/*/*"):
        (folder / ".unfinished.tmp").touch()


DAMAGE = {
    "both empty": lambda root: (cut(root / "dvc.lock", 0), cut(root / ".dvc/tmp/rwlock", 0)),
    "both cut": lambda root: (cut(root / "dvc.lock", 0.6), cut(root / ".dvc/tmp/rwlock", 0.5)),
    "never committed": lambda root: (
        without_git(root),
        half_written_run_cache(root),
        cut(root / "dvc.lock", 0.3),
    ),
    "pulled, so no run cache": lambda root: (
        shutil.rmtree(root / ".dvc/cache/runs"),
        cut(root / "dvc.lock", 0.3),
    ),
    "claim by a stranger": claim_by_a_stranger,
    "store half made": lambda root: (
        (root / "mlflow.db").rename(root / "mlflow.db.partial"),
        cut(root / "mlflow.db.partial", 0.1),
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_is_mended_and_nothing_is_retrained(study, finished, damage):
    DAMAGE[damage](study.root)
    assert stages_run(study.run("lpcsm", "repro")) <= {"report"}
    assert weights(study) == weights(finished)
    assert stages_run(study.run("dvc", "repro", "--dry")) == set()
    assert_in_step(study)


def test_a_lock_file_cut_anywhere_is_made_whole(study, monkeypatch):
    monkeypatch.chdir(study.root)
    whole = lock_file.LOCK_FILE.read_bytes()
    assert not lock_file.mend()
    for size in [*range(30), *random.Random(0).sample(range(len(whole)), 60)]:
        lock_file.LOCK_FILE.write_bytes(whole[:size] + b"\0" * 9 * (size % 4 == 0))
        assert lock_file.mend()
        assert lock_file.LOCK_FILE.read_bytes() == whole


def test_training_that_dvc_had_no_time_to_record_is_not_repeated(study):
    study.set({"train.recall.lr": 0.01})
    study.run(sys.executable, "-m", "pipeline", "train_recall", "full", "0")
    assert "resuming at step 8 of 8" in study.run("lpcsm", "repro")
    assert not list(study.root.glob(SNAPSHOT))
    assert "resuming" not in study.run("dvc", "repro", "--force", "-s", "train_recall@full-0")


@pytest.mark.parametrize("stranger", ["started at another time", "on another machine"])
def test_a_process_that_only_has_the_owners_id_is_left_alone(study, stranger):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        host, started = socket.gethostname(), psutil.Process(bystander.pid).create_time()
        host, started = (host + "-2", started) if "machine" in stranger else (host, started - 60)
        (study.root / "data/scratch/budgets.owner").write_text(
            json.dumps([host, bystander.pid, started])
        )
        with FileLock(study.root / "data/scratch/budgets.lock"):
            stage = study.start(sys.executable, "-m", "pipeline", "budgets")
            assert "waiting for budgets" in stage.stdout.readline()
        stage.communicate()
        assert (stage.returncode, bystander.poll()) == (0, None)
        bystander.communicate(b"\n")


def test_an_edit_between_a_stages_end_and_its_recording_is_noticed(study, monkeypatch):
    monkeypatch.chdir(study.root)
    monkeypatch.setattr(stages, "run_forked", lambda *_: (study.root / "data/budgets.ok").touch())
    study.set({"data.max_epochs": 3})
    with open_repo() as repo:
        attempt = stages.Attempt(repo, repo.stage.collect("budgets")[0])
        assert attempt.begin()
        attempt.run({})
        study.set({"data.max_epochs": 4})
        with pytest.raises(InputError, match="changed before it was recorded"):
            attempt.record()


def test_an_output_that_git_tracks_is_named_and_kept(study):
    study.run("git", "add", "--force", "data/budgets.ok")
    study.set({"data.max_epochs": 3})
    assert "already tracked by SCM" in study.run("lpcsm", "repro", fails=True)
    assert (study.root / "data/budgets.ok").exists()


@pytest.mark.parametrize("first", ["lpcsm", "dvc"])
def test_a_second_run_and_a_killed_trainer_are_explained(study, first):
    study.set({"train.recall.tokens": 512 * 150, "resume.every_seconds": 0})
    process = study.start(first, "repro")
    study.wait_for("data/scratch/train_recall*/*/*.snapshot", process)
    trainer = study.read_json("data/scratch/train_recall@full-0.owner")[1]
    os.kill(trainer, signal.SIGSTOP)
    assert "is running in this study" in study.run("lpcsm", "repro", fails=True)
    os.kill(trainer, signal.SIGKILL)
    output = process.communicate()[0]
    assert first == "dvc" or "train_recall@full-0 failed: it was killed (SIGKILL)" in output


def test_two_processes_listen_on_loopback_only(study):
    study.set({"runtime.processes": 2, "train.a.tokens": 512 * 100, "resume.every_seconds": 0})
    process = study.start("dvc", "repro", "-s", "train_a@full-0")
    study.wait_for("data/scratch/train_a*/*/*.snapshot", process)
    sockets = [c for p in psutil.Process(process.pid).children(True) for c in p.net_connections()]
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert sockets
    assert {each.laddr.ip for each in sockets} <= {"127.0.0.1", "::1"}


def test_random_kills_end_with_an_unbroken_runs_weights(tmp_path, request):
    """`--studies 10` is the full trial: 20 kills of each smoke study, of both commands in turn."""
    if not (studies := request.config.getoption("studies")):
        pytest.skip("takes minutes: ask for it with --studies")

    def smoke(name):
        study = StudyCopy.create(tmp_path / name)
        study.run("lpcsm", "preset", "smoke")
        study.set({"resume.every_seconds": 0})
        return study

    unbroken, began = smoke("unbroken"), time.monotonic()
    unbroken.run("lpcsm", "repro")
    seconds, draw = time.monotonic() - began, random.Random()
    commands = cycle(["lpcsm", "dvc"])
    for number in range(studies):
        study, kills = smoke(f"broken {number}"), 0
        while kills < 20:
            command = next(commands)
            process = study.start(command, "repro")
            try:
                output = process.communicate(timeout=draw.uniform(0.3, seconds / 7))[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
                kills += 1
            else:  # Plain DVC may be stranded by the last kill, but `lpcsm repro` never is.
                assert command == "dvc" or not process.returncode, output
        study.run("lpcsm", "repro")
        assert weights(study) == weights(unbroken)
        assert_in_step(study)
        print(f"study {number}: 20 kills, the same weights", flush=True)
