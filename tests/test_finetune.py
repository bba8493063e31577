"""Going on from a checkpoint."""

import json
import signal
from urllib.parse import quote

import pytest
import torch
from mlflow import MlflowClient
from samples import RELEASED, VARIANTS, prose, speaking_model

import lpcsm
from lpcsm.cli import main
from lpcsm.errors import InputError
from lpcsm.training.loop import Loop

START = str(RELEASED / "format-1-full.safetensors")
SETTINGS = {"tokens": 4096, "length": 32, "batch_tokens": 256, "lr": 0.02}
OPTIONS = ["--tokens", "4096", "--length", "32", "--batch-tokens", "256", "--lr", "0.02"]


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    lines = (json.dumps({"text": text}) + "\n" for text in prose()[:8])
    (tmp_path / "mes textes.jsonl").write_text("".join(lines))


def command(output, *more):
    threads = ["--threads", "1"]
    main(["finetune", START, "mes textes.jsonl", *OPTIONS, *threads, "--output", output, *more])


def weights(model):
    return torch.cat([x.flatten() for x in model.parameters()])


def test_the_command_lowers_the_loss_as_python_does_and_tracks_it(tmp_path, capsys):
    command("new/mine.safetensors")
    start = lpcsm.load(START)
    tuned = lpcsm.finetune(start, prose()[7::-1] * 2, **SETTINGS)
    assert torch.equal(weights(start), weights(lpcsm.load(START)))
    assert torch.equal(weights(tuned.model), weights(lpcsm.load("new/mine.safetensors")))
    assert f"from {tuned.loss_before:.4f} to {tuned.loss_after:.4f}" in capsys.readouterr().out
    assert tuned.loss_after < tuned.loss_before - 0.1
    assert lpcsm.evaluate(tuned.model, prose()[20]).loss < lpcsm.evaluate(start, prose()[20]).loss
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["mine.safetensors"]

    client = MlflowClient(f"sqlite:///{quote(str(tmp_path))}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("lpcsm").experiment_id])
    assert (run.info.run_name, run.info.status) == ("finetune/mine-0", "FINISHED")
    assert run.data.metrics["final/val_loss"] == tuned.loss_after
    with pytest.raises(SystemExit, match="exists already"):
        command("new/mine.safetensors")


def test_an_interrupted_run_ends_as_an_unbroken_one_does(monkeypatch, capsys):
    command("whole.safetensors", "--no-track")
    interval = Loop._interval

    def interrupting(self, steps):
        if steps.start == 5:
            signal.raise_signal(signal.SIGINT)
        return interval(self, steps)

    with monkeypatch.context() as patched, pytest.raises(SystemExit, match="130"):
        patched.setattr(Loop, "_interval", interrupting)
        command("resumed.safetensors", "--no-track")
    command("resumed.safetensors", "--no-track")
    assert "resuming at step 6 of 16" in capsys.readouterr().err
    whole, resumed = (lpcsm.load(f"{name}.safetensors") for name in ("whole", "resumed"))
    assert torch.equal(weights(whole), weights(resumed))


@pytest.mark.parametrize("variant", ["sparse", "cms", "fixed", "transformer", "mamba2"])
def test_any_variant_learns_from_a_single_document(tokenizer, variant):
    changes = {"cms_periods": (256, 512)} if variant == "cms" else VARIANTS[variant]
    tuned = lpcsm.finetune(speaking_model(tokenizer, changes), prose()[0], tokens=2000)
    assert tuned.loss_after < tuned.loss_before


def test_the_held_out_text_is_not_trained_on():
    start, seen = lpcsm.load(START), prose()[0]
    one, other = (
        lpcsm.finetune(start, seen + ending * 20, **SETTINGS) for ending in ("12345", "67890")
    )
    assert torch.equal(weights(one.model), weights(other.model))
    assert one.loss_after != other.loss_after


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "too few"),
        ("A few words.", {}, "too few"),
        (None, {"tokens": 2}, "one step takes at least"),
        (None, {"length": 2}, "rows of at least"),
        (None, {"lr": -1}, "lr: Input should be greater than 0"),
        (None, {"lr": 1e30}, "not finite"),
    ],
)
def test_what_cannot_work_is_refused(text, settings, message):
    with pytest.raises(InputError, match=message):
        lpcsm.finetune(lpcsm.load(START), prose() if text is None else text, **SETTINGS | settings)
