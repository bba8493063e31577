"""MLflow matches the results, through real DVC and a real store."""

import os
import re
import signal
import socket
import time
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from mlflow.store.entities import PagedList
from stores import assert_in_step, store, stored_runs
from studies import SOURCE, free_port

from lpcsm.tracking.store import Store


def test_runs_not_tracked_live_are_logged_afterwards(finished):
    runs = assert_in_step(finished)
    run = runs["b/full-0"]
    assert run.data.params["parent"] == "data/models/a/full-0.safetensors"
    assert (run.data.params["train.lr"], run.data.params["model.mhc"]) == ("0.02", "True")
    curves = "lm_loss prediction_loss sparsity_loss stop_loss val_loss lr grad_norm "
    for name in (curves + "tokens_per_second sparse_ratio write_gate novelty_share").split():
        history = store(finished).get_metric_history(run.info.run_id, name)
        assert len({point.timestamp for point in history}) == len(history) > 2
    probe = runs["probe/c/full-0"].data
    assert "key_ce/standard/1" in probe.metrics
    assert (probe.params["train.length"], probe.params["stage_a.length"]) == ("128", "64")
    assert probe.metrics["recall/gain"] == runs["c/full-0"].data.metrics["recall/gain"]
    assert probe.tags["preset"] == "smoke"


def test_live_runs_are_kept_and_old_ones_stay_to_compare_with(study):
    study.set({"tracking.live": True, "train.recall.lr": 0.004})
    study.repro("train_recall")
    (live,) = [run for run in stored_runs(study) if run.data.params.get("train.lr") == "0.004"]
    assert live.info.status == "FINISHED"
    study.repro_forked()
    runs = assert_in_step(study)
    assert runs["recall/full-0"].info.run_id == live.info.run_id
    for name in ("recall/full-0", "probe/recall/full-0"):
        swept = [run.data for run in stored_runs(study) if run.data.tags["order"] == f"1 {name}"]
        assert {run.tags["differs"] for run in swept} == {"train.lr=0.004", "train.lr=0.02"}
        assert len({run.metrics["recall/gain"] for run in swept}) == 2
        assert {run.tags["recent"] for run in swept} == {"true"}
    assert "differs" not in runs["c/full-0"].data.tags
    tags = runs["recall/full-0"].data.tags
    assert tags["mlflow.source.git.commit"] == study.run("git", "rev-parse", "HEAD").strip()

    study.run("git", "commit", "--all", "--message", "Keep that rate")
    study.repro("-s", "track")
    shown = [run for run in stored_runs(study) if run.data.tags["recent"] == "true"]
    assert {run.info.run_id for run in shown} == {run.info.run_id for run in runs.values()}

    study.set({"train.recall.lr": 0.02})
    assert study.repro() <= {"report"}  # The rest is restored from DVC's cache.
    assert assert_in_step(study)["recall/full-0"].data.params["train.lr"] == "0.02"
    assert store(study).get_run(live.info.run_id).data.tags["current"] == "false"


def test_whatever_a_user_does_to_the_store_is_mended(study):
    runs, client = assert_in_step(study), store(study)
    client.delete_run(runs["a/full-0"].info.run_id)
    client.set_terminated(runs["b/full-0"].info.run_id, "RUNNING")
    client.log_metric(runs["c/full-0"].info.run_id, "final/val_loss", 0.0, step=10**6)
    experiment = runs["c/full-0"].info.experiment_id
    client.create_run(experiment, tags=runs["probe/c/full-0"].data.tags)
    abandoned = {"fingerprint": "gone", "host": socket.gethostname(), "pid": str(2**22 + 1)}
    client.create_run(experiment, tags=abandoned)
    study.run("dvc", "repro", "-s", "track")
    assert_in_step(study)
    client.delete_experiment(experiment)
    study.run("dvc", "repro", "-s", "track")
    assert_in_step(study)


def test_a_clone_pulls_the_results_and_rebuilds_the_store(study, tmp_path):
    study.run("dvc", "remote", "add", "-d", "shared", str(tmp_path / "remote"))
    study.run("git", "commit", "-am", "Add a remote")
    study.run("dvc", "push")
    study.run("git", "clone", ".", str(tmp_path / "clone"))
    clone = type(study)(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert not [name for name in clone.repro() if not name.startswith("corpus")]
    assert_in_step(clone)


def test_an_experiment_in_a_temporary_copy_logs_to_the_studys_store(finished, tmp_path):
    study = finished.moved_to(tmp_path / "plain")  # DVC cannot make its copy under a "#".
    study.run("git", "rm", "--cached", SOURCE)  # The copy then lacks the corpus.
    study.append(".gitignore", "*.jsonl\n")
    study.run("git", "commit", "--all", "--message", "Keep the corpus out of git")
    study.run(
        "dvc",
        "exp",
        "run",
        "--temp",
        "--name",
        "low-rate",
        "-S",
        "train.c.lr=0.005",
        "-S",
        "tracking.live=true",
        "train_c",
    )
    (run,) = [run for run in stored_runs(study) if run.data.params.get("train.lr") == "0.005"]
    assert run.data.tags["experiment"] == "low-rate"
    assert study.run("git", "rev-parse", "HEAD").startswith(run.data.tags["commit"])


def test_a_server_that_is_down_costs_no_training(study):
    study.set({"tracking.live": True, "train.recall.lr": 0.004})
    study.env["MLFLOW_TRACKING_URI"] = f"http://user:secret@127.0.0.1:{free_port()}"
    study.env["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    output = study.run("dvc", "repro", fails=True)
    assert "cannot use the MLflow store" in output
    assert "secret" not in output
    del study.env["MLFLOW_TRACKING_URI"]
    assert study.repro() == set()
    assert_in_step(study)


def test_a_search_goes_on_past_an_empty_page():
    pages = {None: PagedList([], "second"), "second": PagedList(["run"], None)}
    client = SimpleNamespace(search_runs=lambda *_, page_token: pages.pop(page_token))
    assert Store.search(SimpleNamespace(client=client, experiment="0")) == ["run"]


def test_the_ui_prints_a_link_to_the_runs(study):
    server = study.start("lpcsm", "ui", "--port", str(free_port()))
    try:
        link = re.fullmatch(
            r"Runs: (http://127.0.0.1:\d+)/#/experiments/(\d+)/runs\S+\n", server.stdout.readline()
        )
        for _ in range(600):
            try:
                with urlopen(
                    f"{link[1]}/api/2.0/mlflow/experiments/get?experiment_id={link[2]}"
                ) as reply:
                    assert b"mlflow.sharedViewState.lpcsm-train" in reply.read()
                    return
            except OSError:
                time.sleep(0.1)
        pytest.fail("the UI did not answer")
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.communicate()
