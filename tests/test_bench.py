import sys

import pytest
import torch
from samples import VARIANTS, VOCABULARY, random_model, random_tokens
from torch.utils.flop_counter import FlopCounterMode

from lpcsm.benchmark.summary import tabulate
from lpcsm.model.mixers.associative import AssociativeMemory
from lpcsm.model.mixers.attention import Attention
from lpcsm.model.mixers.gated_deltanet import GatedDeltaNet
from lpcsm.model.sizing import forward_flops


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_the_flop_count_matches_torchs(changes, monkeypatch):
    model, length = random_model(changes | {"width": 128, "feed_forward": 512, "chunk": 8}), 2048
    monkeypatch.setattr("lpcsm.model.mixers.attention.attend", lambda query, *_: query)
    # How many passages a table reads depends on the text.
    monkeypatch.setattr("lpcsm.model.passages.NEW_PASSAGES", 0.5)
    monkeypatch.setattr("lpcsm.model.passages._rounded_up", lambda count: length // 2)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        assert model(random_tokens(1, length)).logits.shape[1] == length
    # Attention is left out above, as it computes masked scores too: two products a visible pair.
    counted = counter.get_total_flops()
    for block in model.blocks:
        if isinstance(block.mixer, Attention):
            counted += 4 * 128 * sum(min(t + 1, block.mixer.reach or length) for t in range(length))
        # Nor does torch count the products inside our own operator, or a triangular solve.
        if isinstance(block.mixer, GatedDeltaNet):
            counted += 2 * 2 * (64**3 + block.mixer.chunk**3 // 2) * length // block.mixer.chunk
        if block.memory and isinstance(block.memory.slow, AssociativeMemory):
            counted += 2 * 64**3 * (length // 8) * model.config.memory_heads
    assert forward_flops(model.config, VOCABULARY, length) * length == pytest.approx(
        counted, rel=0.02
    )


def test_the_benchmark_writes_its_table_json_and_plot(study):
    study.set({"ablation.variants.transformer": VARIANTS["transformer"]})
    options = (
        "--models full gpt2 --lengths 40 --batch-tokens 80 --sequences 2 --seconds 0 --no-compile"
    )
    assert "Decode tok/s" in study.run("lpcsm", "bench", *options.split())
    ours, gpt2 = study.read_json("reports/bench/bench.json")
    assert gpt2["parameters"] == pytest.approx(ours["parameters"], rel=0.1)
    for row in (ours, gpt2):
        assert min(row[f"{work}_tokens_per_second"] for work in ("train", "prefill", "decode")) > 0
        assert 0 < row["utilisation"] < 1
    assert (study.root / "reports/bench/bench.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_of_the_library_can_be_the_fastest_baseline():
    rates = {"full": 6, "sparse": 24, "transformer": 2, "hf_mamba2": 12}
    rows = [{"model": x, "length": 8, "train_tokens_per_second": rate} for x, rate in rates.items()]
    full = tabulate(rows).iloc[0]
    assert (full.train_ratio, full.fastest_ratio) == (3, 0.5)


BARE = """
import runpy, sys
absent = "dvc mlflow datasets pandas matplotlib scipy pyarrow transformers psutil markdown_it"
sys.modules.update(dict.fromkeys(absent.split()))
runpy.run_module("lpcsm.benchmark.gpu_check", run_name="__main__", alter_sys=True)
"""


def test_the_gpu_check_runs_on_a_bare_cpu_and_names_what_fails(study):
    study.set(
        {f"ablation.variants.{name}": VARIANTS[name] for name in ("associative", "transformer")}
    )
    study.set(
        {"runtime.compile": False, "runtime.precision": "bfloat16", "runtime.cuda_graph": True}
    )
    study.env["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, "-c", BARE, "--params", "params.yaml", "--lengths", "64"]
    assert "not measured" in study.run(*command, "--device", "cpu", "--minutes", "0")
    output = study.run(*command, "--device", "cpu", fails=True)
    assert "not measured" not in output
    found = study.read_json("reports/gpu-check/gpu-check.json")["found"]
    assert found["paths full"]["bfloat16"].startswith("agrees")
    assert found["paths full"]["cuda_graph"].startswith("FAILED")
    assert "cuda_graph" not in found["stage a"]["fast_paths"]
