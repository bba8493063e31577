"""The baselines against `transformers`' own, and the check that refuses a leaking mixer."""

from copy import deepcopy

import pytest
import torch
from samples import TINY, VARIANTS, random_model, random_tokens
from torch.testing import assert_close

from lpcsm.benchmark.library_mixers import with_library_mixers
from lpcsm.errors import InputError
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.leaks import require_no_leak

MODULE = """
import torch
from lpcsm.model.mixers.base import Mixer, SlowMemory

class Own({kind}):
    def forward(self, h, *rest):
        return {output}, (), *[{{}}] * isinstance(self, SlowMemory)
"""


@pytest.mark.parametrize("name", ["gated_deltanet", "mamba2"])
def test_a_baseline_gives_what_transformers_own_does(name):
    ours, tokens = random_model(VARIANTS[name]).float(), random_tokens(length=150)
    theirs = with_library_mixers(deepcopy(ours))
    found = []
    for model in (ours, theirs):
        logits = model(tokens).logits
        found.append((logits, torch.autograd.grad(logits.square().mean(), model.embedding)))
    assert_close(*found, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_no_variant_of_ours_is_refused(changes):
    require_no_leak(TINY.override(changes))


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        ("h.roll(-1, 1)", "not causal"),
        ("h + 1e-3 * h.mean(1, keepdim=True)", "not causal"),
        ("h.roll(-1, 1) if self.training else h", "not causal"),
        ("h - h.mean(0)", "rows are not independent"),
        ("h.cumsum(1)", "state is incomplete"),
    ],
)
@pytest.mark.parametrize(("kind", "key"), [("Mixer", "mixer"), ("SlowMemory", "slow_memory")])
def test_a_leak_is_refused_by_name(tmp_path, monkeypatch, output, fault, kind, key):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mixers").mkdir()
    (tmp_path / "mixers/own.py").write_text(MODULE.format(kind=kind, output=output))
    sound = getattr(TINY, key)
    with pytest.raises(InputError, match=f"`own` is refused: .*{fault}"):
        require_no_leak(TINY.override({key: [sound, "own"]}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mixer": {"name": "mamba2", "stat": 4}}, "mamba2.stat: unknown key"),
        ({"mixer": "vector"}, "one subclass of Mixer"),
    ],
)
def test_a_part_that_cannot_be_built_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        LanguageModel(TINY.override(changes), 9)
