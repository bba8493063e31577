"""Fast paths prove themselves: sound ones are kept, and a planted fault switches off its own."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import ROOT, TINY, VARIANTS, VOCABULARY, random_model, random_tokens, speaking_model
from torch.testing import assert_close

from lpcsm.config.runtime import Runtime
from lpcsm.config.study import Study
from lpcsm.config.train import Budget, LossWeights, OptimizerConfig
from lpcsm.data.batches import TextBatches
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.inference import decoding
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.sizing import match_size
from lpcsm.ops import delta, scan
from lpcsm.runtime import choice, fast_paths
from lpcsm.runtime.compiler import compiler
from lpcsm.runtime.fast_paths import PLAIN, FastPaths, autocast
from lpcsm.training import objective, optimizer, self_check
from lpcsm.training.loop import Loop
from lpcsm.training.self_check import Trial, proven_in_training
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step

CPU = torch.device("cpu")
WIDER = {"width": 32, "feed_forward": 64, "window": 16, "chunk": 8}


@pytest.fixture(autouse=True)
def fresh_checks():
    proven_in_training.cache_clear()


def make_step(changes=None, **runtime):
    model = LanguageModel(TINY.override(WIDER | (changes or {})), VOCABULARY)
    return Step(model, OptimizerConfig(), LossWeights(), Runtime(**runtime), 64)


def proven(wanted, changes=None):
    return proven_in_training(Trial.of(make_step(changes), 4, 64), wanted)


class Rerun:
    """Stands in for a CUDA graph that works."""

    def __init__(self, run, *_):
        self.run, self.first = run, None

    def __call__(self, **inputs):
        return self.run(**inputs)


class StaleInputs(Rerun):
    def __call__(self, **inputs):
        self.first = self.first or inputs
        return self.run(**self.first)


def faulty_compiler(change_gradient):
    def compile(function):
        def run(*arguments):
            result = function(*arguments)
            if isinstance(result, dict):  # The losses.
                loss = result["loss"]
                result["loss"] = loss.detach() + change_gradient * (loss - loss.detach())
            return result

        return run

    return lambda: compile


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_sound_paths_are_kept_without_a_word(changes, capsys, monkeypatch):
    monkeypatch.setattr("lpcsm.training.step.CudaGraph", Rerun)
    wanted = FastPaths(bfloat16=True, onednn=True, cuda_graph=True)
    assert proven(wanted, changes) == wanted
    assert capsys.readouterr().err == ""


def drop_one_gradient(monkeypatch):
    """Only that of the fast memory's gates, and only in the backward pass of kernels."""
    backward = scan._GatedAverage.backward

    def faulty(ctx, d_states):
        d_gate, *rest = backward(ctx, d_states)
        return d_gate * (not fast_paths.active.kernels), *rest

    monkeypatch.setattr(scan._GatedAverage, "backward", staticmethod(faulty))


def spoil_muon(monkeypatch):
    sound = optimizer.orthogonalise
    faulty = lambda x: sound(x) * (-1 if fast_paths.active.bfloat16 else 1)  # noqa: E731
    monkeypatch.setattr(optimizer, "orthogonalise", faulty)


FAULTS = {
    "no gradient": ("compile", lambda m: m.setattr(objective, "compiler", faulty_compiler(0))),
    "gradient too large": (
        "compile",
        lambda m: m.setattr(objective, "compiler", faulty_compiler(1.2)),
    ),
    "nan": ("compile", lambda m: m.setattr(objective, "compiler", faulty_compiler(np.nan))),
    "one gradient": ("kernels", drop_one_gradient),
    "update": ("bfloat16", spoil_muon),
    "stale inputs": (
        "cuda_graph",
        lambda m: m.setattr("lpcsm.training.step.CudaGraph", StaleInputs),
    ),
    "cannot build": ("cuda_graph", lambda m: m.setattr("lpcsm.training.step.CudaGraph", None)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_switches_off_its_path_alone(fault, monkeypatch, capsys):
    monkeypatch.setattr(objective, "compiler", faulty_compiler(1))
    monkeypatch.setattr("lpcsm.training.step.CudaGraph", Rerun)
    # The plain functions stand in for the kernels, whose interpreter is slow.
    plain = lambda name: sys.modules[name.replace(".kernels", "")]  # noqa: E731
    monkeypatch.setattr("lpcsm.ops.dispatch.import_module", lambda name: Unwrapped(plain(name)))
    name, plant = FAULTS[fault]
    plant(monkeypatch)
    wanted = FastPaths(bfloat16=True, compile=True, kernels=True, cuda_graph=True)
    assert proven(wanted) == replace(wanted, **{name: False})
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"{name} is switched off")


class Unwrapped:
    """A module's operators, as they are with kernels off."""

    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        return replace(fast_paths.active, kernels=False).applied()(getattr(self.module, name))


def test_the_real_compiler_agrees():
    wanted = FastPaths(bfloat16=True, compile=True)
    assert proven(wanted, VARIANTS["associative"]) == wanted


def test_a_machine_with_no_c_compiler_trains_and_records_what_ran(study, tmp_path):
    study.env |= {
        "CXX": str(tmp_path / "absent"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
    }
    study.set({"runtime.compile": True, "runtime.precision": "bfloat16"})
    assert "compile is switched off" in study.run("dvc", "repro", "-s", "train_a@full-0")
    (execution,) = study.read_json("data/results/train/a/full-0.json")["execution"]
    assert {"bfloat16"} == set(execution["fast_paths"]) - {"onednn"}


def test_the_compiled_backward_pass_keeps_the_delta_rule_in_float32():
    compiler()
    inputs = [torch.randn(2, 3, 4, 8), torch.randn(2, 3, 4, 8), torch.rand(2, 3, 4, 1)]
    inputs = [x.requires_grad_() for x in (*inputs, torch.rand(2), torch.randn(2, 8, 8))]
    found = []
    for rule in (delta.delta_rule, torch.compile(delta.delta_rule, backend="aot_eager")):
        with torch.autocast("cpu", torch.bfloat16):
            states = rule(*inputs)
        found.append(torch.autograd.grad(states.square().sum(), inputs))
    assert_close(*found)


@pytest.mark.parametrize("name", ["onednn", "compile", "kernels", "flex_attention", "cuda_graph"])
def test_each_path_has_its_own_switch(name):
    everything = dict.fromkeys(
        ["onednn", "compile", "kernels", "flex_attention", "cuda_graph"], True
    )
    paths = choice.wanted_paths(Runtime(**everything | {name: False}), CPU, 8, 1)
    off = {name, "flex_attention"} if name == "compile" else {name}
    assert set(paths.names) == set(everything) - off


def test_auto_follows_the_hardware_and_the_budget(monkeypatch):
    for has_it in (True, False):
        monkeypatch.setattr(choice, "has_bfloat16", lambda _, has_it=has_it: has_it)
        assert choice.wanted_paths(Runtime(), CPU, 128, 1e5).bfloat16 == has_it
    assert [choice.wanted_paths(Runtime(), CPU, 128, n).compile for n in (1e5, 1e7)] == [
        False,
        True,
    ]


def train(folder, stop=None, **runtime):
    torch.manual_seed(0)
    step = make_step(**{"precision": "bfloat16", "onednn": False} | runtime)
    text = TextBatches(np.arange(999) % VOCABULARY, 4, 16, [0])

    def batches(index):
        if index == stop:
            raise InterruptedError
        return text(index)

    budget = Budget(tokens=64 * 6, length=16, batch_tokens=64, lr=0.01)
    return Loop(step, batches, budget, Snapshots(folder, step.state), 0).run(None), step.model


def test_a_resumed_run_keeps_a_path_that_was_switched_off(tmp_path, monkeypatch):
    with monkeypatch.context() as planted:
        spoil_muon(planted)
        _, unbroken = train(tmp_path / "unbroken")
        with pytest.raises(InterruptedError):
            train(tmp_path, stop=3)
    proven_in_training.cache_clear()
    progress, resumed = train(tmp_path)
    assert [each["fast_paths"] for each in progress.execution] == [[]]
    assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_a_resume_under_other_settings_keeps_its_work_and_says_so(tmp_path):
    with pytest.raises(InterruptedError):
        train(tmp_path, stop=3)
    progress, _ = train(tmp_path, micro_batch_tokens=16)
    assert [(e["from_step"], e["micro_batch_rows"]) for e in progress.execution] == [(0, 4), (3, 1)]


def test_running_out_of_memory_is_not_blamed_on_a_path(monkeypatch):
    monkeypatch.setattr(self_check.Trial, "run", lambda *_: torch.empty(2**58))
    with pytest.raises(RuntimeError, match="allocate"):
        proven(FastPaths(bfloat16=True))


def test_scoring_leaves_a_path_that_disagrees(monkeypatch, capsys):
    runtime = Runtime(precision="bfloat16", onednn=False)
    assert scoring_paths(LanguageModel(TINY, VOCABULARY), runtime, adapting=True).bfloat16
    sound = scan.linear_recurrence
    faulty = lambda *x: sound(*x) * (np.nan if fast_paths.active.bfloat16 else 1)  # noqa: E731
    monkeypatch.setattr(scan, "linear_recurrence", faulty)
    assert scoring_paths(random_model().float(), runtime) == PLAIN
    assert "bfloat16 is switched off" in capsys.readouterr().err


GRAPHED = {name: changes for name, changes in VARIANTS.items() if "table" not in changes}


@pytest.mark.parametrize("changes", GRAPHED.values(), ids=GRAPHED)
@pytest.mark.parametrize("prompt", [2, 9])
@torch.inference_mode()
def test_decoding_from_a_fixed_state_gives_the_logits_of_the_whole(changes, prompt, monkeypatch):
    monkeypatch.setattr(decoding, "CudaGraph", Rerun)
    monkeypatch.setattr(decoding, "ROOM", 6)
    model, tokens = random_model(changes | {"stop_head": False}), random_tokens()
    decoder = decoding.GraphedDecoder(model, model(tokens[:, :prompt]).state)
    logits = torch.stack([decoder(token) for token in tokens[:, prompt:].split(1, 1)], 1)
    assert_close(logits, model(tokens).logits[:, prompt:])


@pytest.mark.parametrize(("graph", "kind"), [(Rerun, "GraphedDecoder"), (StaleInputs, "Decoder")])
@torch.inference_mode()
def test_the_graphed_decoder_is_used_only_if_it_agrees(graph, kind, monkeypatch):
    monkeypatch.setattr(decoding, "CudaGraph", graph)
    assert decoding.proven_decoder(random_model(), True).__name__ == kind
    assert decoding.proven_decoder(random_model(VARIANTS["sparse"]), True).__name__ == "Decoder"


def test_matrices_cast_beforehand_give_the_same_logits(tokenizer):
    model, tokens = speaking_model(tokenizer, VARIANTS["associative"]), random_tokens()
    with FastPaths(bfloat16=True).applied(), autocast(CPU):
        cast = decoding.with_bfloat16_matrices(model)
        assert torch.equal(cast(tokens).logits, model(tokens).logits)
    assert model.embedding.dtype == torch.float32


@pytest.mark.parametrize("preset", ["smoke", "quick", "small", "paper"])
@torch.no_grad()
def test_every_fresh_model_starts_near_a_uniform_guess(preset):
    study = Study.read(ROOT / f"pipeline/presets/{preset}.yaml")
    vocabulary = study.tokenizer.vocabulary
    tokens = torch.randint(vocabulary, (1, 129))
    # Fresh blocks add nothing, so one stands for all, and only mHC changes what reaches the output.
    configs = {c.mhc: c for c in map(study.variant, study.ablation.variants)}
    for config in configs.values():
        model = LanguageModel(match_size(config, study.model).override({"blocks": 1}), vocabulary)
        loss = torch.nn.functional.cross_entropy(model(tokens[:, :-1]).logits[0], tokens[0, 1:])
        assert abs(loss - np.log(vocabulary)) < 0.1


PEAK_OF_A_PROBE = """
import resource, sys, torch, lpcsm
from samples import *
from lpcsm.data.vocabulary import train_tokenizer
small = {"blocks": 1, "chunk": 32}
model = speaking_model(train_tokenizer(prose(), 400), VARIANTS[sys.argv[1]] | small)
for gap in sys.argv[2:]:
    lpcsm.probe(model, prose()[0], gaps=[int(gap)], prompts=2)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's unit")
@pytest.mark.parametrize(("variant", "gap"), [("transformer", 16_384), ("full", 131_072)])
def test_a_long_probe_builds_nothing_quadratic(variant, gap):
    command = [sys.executable, "-c", PEAK_OF_A_PROBE, variant, "2048", str(gap)]
    short, long = subprocess.check_output(command, cwd=ROOT / "tests", env=os.environ).split()
    assert float(long) - float(short) < 50  # MB. A mask of queries by keys would take 80.
