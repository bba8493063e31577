"""Each Triton kernel against its plain twin: on a GPU if there is one, else in the interpreter."""

import os
import subprocess
import sys

import pytest
import torch
from samples import ROOT, VARIANTS, random_model, random_tokens
from torch.testing import assert_close

from lpcsm.ops.delta import delta_rule
from lpcsm.ops.mixing import mix_streams
from lpcsm.ops.ont import ont_recurrence
from lpcsm.ops.scan import gated_scan
from lpcsm.ops.sinkhorn import sinkhorn
from lpcsm.runtime.fast_paths import FastPaths

pytest.importorskip("triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def randn(*shape):
    return torch.randn(*shape, device=DEVICE, requires_grad=True)


@pytest.fixture
def compare():
    def run(function, *inputs, tolerance=1e-4):
        results = []
        for use_kernels in (True, False):
            with FastPaths(kernels=use_kernels).applied():
                output = function(*inputs)
                push = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
                found = torch.autograd.grad(output, inputs, push.to(output), allow_unused=True)
            results.append((output, *found))
        assert_close(*results, rtol=tolerance, atol=tolerance)

    return run


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """The interpreter scans one element at a time."""
    if DEVICE == "cpu":
        monkeypatch.setattr("lpcsm.ops.kernels.scan.TILE", 8)
    monkeypatch.setattr("lpcsm.ops.kernels.delta.MAX_TILE", 16)


@pytest.mark.parametrize("length", [1, 8, 19])
def test_scan(compare, length):
    compare(gated_scan, randn(2, length, 18), randn(2, length, 18), randn(2, 18))


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("chunks", [1, 7])
def test_ont(compare, chunks, start):
    inputs = randn(2, chunks, 11), randn(2, chunks, 11), start * randn(2, 11)
    compare(lambda *inputs: ont_recurrence(*inputs, 0.5), *inputs)


@pytest.mark.parametrize("n", [3, 4])
def test_sinkhorn(compare, n):
    compare(sinkhorn, 3 * randn(2, 77, n, n))


@pytest.mark.parametrize("n", [3, 4])
def test_mixing(compare, n):
    compare(mix_streams, randn(2, 3, n, 11), randn(2, 3, n, n), randn(2, 3, n), randn(2, 3, 11))


@pytest.mark.parametrize(("chunks", "size"), [(1, 5), (5, 20), (2, 40)])
def test_delta_rule(compare, chunks, size):
    tokens, start = (2, chunks, 3), randn(2, size, size)
    strength, decay = randn(*tokens, 1).sigmoid(), randn(2).sigmoid()
    compare(delta_rule, randn(*tokens, size), randn(*tokens, size), strength, decay, start)


@pytest.mark.parametrize("variant", ["full", "associative"])
def test_a_model_with_a_carried_state(compare, variant):
    model = random_model(VARIANTS[variant] | {"blocks": 1}).float().to(DEVICE)
    tokens = random_tokens(1, 11).to(DEVICE)
    compare(lambda *_: model(tokens[:, 4:], model(tokens[:, :4]).state).logits, *model.parameters())


def test_every_kernel_compiles_for_real_gpus(tmp_path):
    """The interpreter accepts code that the compiler does not."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, ROOT / "tests/compile_kernels.py"]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert len(lines) == 3 * (7 + 4)  # Three cards; the delta rule at four sizes of head.
    assert max(map(int, lines)) <= 48 * 1024  # The shared memory that every card has.
