import random
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from reference import reference_logits
from samples import PAPER, ROOT, TINY, VARIANTS, random_model, random_tokens
from torch.testing import assert_close

from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.mixers.vector import VectorMemory
from lpcsm.model.sizing import match_size

EXACT = {"rtol": 1e-9, "atol": 1e-10}
every_variant = pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)


def gradients(model, logits, tokens):
    loss = F.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())
    names, parameters = zip(
        *[x for x in model.named_parameters() if x[1].requires_grad], strict=True
    )
    found = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return dict(zip(names, found, strict=True))


@every_variant
def test_equals_the_reference_with_gradients(changes):
    model, tokens = random_model(changes), random_tokens()
    fast = model(tokens).logits
    plain = torch.stack([reference_logits(model, row) for row in tokens])
    assert_close(fast, plain, **EXACT)
    assert_close(gradients(model, fast, tokens), gradients(model, plain, tokens), **EXACT)


def leak(model):
    """The most that a prefix's logits move when its suffix and the other row change."""
    tokens = random_tokens()
    logits = model(tokens).logits
    moves = []
    for cut in range(1, tokens.shape[1]):
        other = random_tokens()
        other[0, :cut] = tokens[0, :cut]
        moves.append((model(other).logits - logits)[0, :cut].abs().max().item())
    return max(moves)


@every_variant
@pytest.mark.parametrize("training", [False, True])
def test_a_prefix_ignores_its_suffix_and_other_rows(changes, training):
    assert leak(random_model(changes).train(training)) < 1e-12


def test_reading_the_own_chunk_would_be_caught(monkeypatch):
    write = VectorMemory._write

    def read_too_early(self, means, slow):
        states, signals = write(self, means, slow)
        return torch.cat([states[:, 1:], states[:, -1:]], 1), signals

    monkeypatch.setattr(VectorMemory, "_write", read_too_early)
    assert leak(random_model()) > 1e-4


@every_variant
@torch.no_grad()
def test_any_split_gives_the_same_logits(changes):
    model, tokens = random_model(changes), random_tokens(length=41)
    whole = model(tokens).logits
    draw = random.Random(0)
    splits = [range(1, 41), *([cut] for cut in range(1, 8))]
    splits += [sorted(draw.sample(range(1, 41), 4)) for _ in range(6)]
    for cuts in splits:
        state, pieces = None, []
        for start, stop in pairwise([0, *cuts, 41]):
            output = model(tokens[:, start:stop], state=state)
            state = output.state
            pieces.append(output.logits)
        assert_close(torch.cat(pieces, 1), whole, **EXACT)


@every_variant
@torch.no_grad()
def test_a_state_can_be_continued_twice(changes):
    model, more = random_model(changes), random_tokens(length=4)
    state = model(random_tokens()).state
    first = model(more, state)
    expected = model(more, first.state).logits
    model(random_tokens(length=3), state)
    assert torch.equal(model(more, state).logits, first.logits)
    assert torch.equal(model(more, first.state).logits, expected)


@every_variant
def test_runs_under_bfloat16_autocast(changes):
    model, tokens = random_model(changes).float(), random_tokens()
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(tokens[:, 7:], model(tokens[:, :7]).state).logits
    logits.sum().backward()
    assert (logits - model(tokens).logits[:, 7:]).abs().mean() < 0.05


def test_the_language_loss_alone_reaches_every_part():
    model, tokens = random_model(), random_tokens()
    found = gradients(model, model(tokens).logits, tokens)
    idle = {name for name, gradient in found.items() if gradient.abs().max() < 1e-7}
    assert idle == {"stop_head.weight", "stop_head.bias"}
    for part in ("control.slope", "memory.fast", "memory.slow", "router.transport_bias"):
        assert sum(part in name for name in found) >= TINY.blocks


@pytest.mark.parametrize(
    "change",
    [
        {"window": None},
        {"window": 6},
        {"key_mix": False},
        {"fast_memory": False},
        {"slow_memory": "none"},
        {"chunk": 4},
        {"novelty": "gain"},
        {"novelty": "none"},
        {"novelty_gain": 1},
        {"predictive_coding": False},
        {"refinements": 1},
        {"sparse_control": False},
        {"fixed_ratios": (0.25, 0.25)},
        {"mhc": False},
    ],
    ids=str,
)
def test_each_switch_changes_the_logits(change):
    full, changed, tokens = random_model(), random_model(change), random_tokens()
    for name, parameter in changed.named_parameters():  # The same weights, as far as they go.
        parameter.data = full.get_parameter(name)[tuple(map(slice, parameter.shape))]
    assert (full(tokens).logits - changed(tokens).logits).abs().max() > 1e-4


def test_the_stop_head_can_be_removed():
    tokens = random_tokens()
    assert random_model()(tokens).stop_logits.shape == tokens.shape
    assert random_model({"stop_head": False})(tokens).stop_logits is None


@pytest.mark.parametrize("slope", [-1e4, 1, 1e4])
def test_the_ratio_keeps_its_bounds_and_sets_the_mask(slope):
    control = random_model().blocks[0].control
    control.slope.data.fill_(slope)
    mismatch = torch.tensor([[0, 1e-9, 0.3, 0.9, 2, 1e9]]).double()
    masked, signals = control(torch.randn(1, 6, TINY.width).double(), mismatch)
    ratio = signals["sparse_ratio"]
    assert ((TINY.min_ratio <= ratio) & (ratio <= TINY.max_ratio)).all()
    assert ratio.std() > 0.05
    kept = (masked != 0).double().mean(-1)
    assert_close(kept, (ratio * TINY.channel_groups).round() / TINY.channel_groups)


def test_attention_alone_reaches_no_farther_than_stated():
    model, tokens = random_model(VARIANTS["window_only"]), random_tokens()
    other = tokens.clone()
    other[:, 0] = (tokens[:, 0] + 1) % 23
    moved = (model(tokens).logits - model(other).logits).abs().amax((0, 2))
    assert moved.nonzero().max() == model.attention_reach


def test_full_attention_is_stretched_only_past_its_trained_length():
    model, tokens = random_model(VARIANTS["transformer"]), random_tokens()
    model.trained_length = 23
    assert torch.equal(model(tokens, model.start(23)).logits, model(tokens).logits)
    assert not torch.allclose(model(tokens, model.start(92)).logits, model(tokens).logits)


@pytest.mark.parametrize("shape", [(5,), (1, 0)])
def test_misshapen_tokens_are_refused(shape):
    with pytest.raises(InputError, match="batch, length"):
        random_model()(torch.zeros(shape, dtype=torch.long))


def sizes(study):
    with torch.device("meta"):
        return {
            name: count_parameters(
                LanguageModel(
                    match_size(study.variant(name), study.model), study.tokenizer.vocabulary
                )
            )
            for name in study.ablation.defined
        }


@pytest.mark.parametrize("preset", ["smoke", "quick", "small", "paper"])
def test_controls_have_the_size_of_full(preset):
    study = Study.read(ROOT / f"pipeline/presets/{preset}.yaml")
    counts = sizes(study)
    for ours in ("associative", "sparse"):
        assert counts[ours] == pytest.approx(counts["full"], rel=0.05)
    for name, count in counts.items():
        if study.variant(name).match_size != "none":
            assert count == pytest.approx(counts["full"], rel=0.03)
        elif preset in ("small", "paper") and count < 0.9 * counts["full"]:
            assert f"{name}_matched" in counts


def test_the_paper_preset_has_the_papers_size():
    assert sizes(PAPER)["full"] == pytest.approx(158e6, rel=0.02)
