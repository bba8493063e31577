import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch.testing import assert_close

from lpcsm.ops import cross_entropy, tiled_attention
from lpcsm.ops.attention import attend, flex_window, lower_right_mask
from lpcsm.ops.ont import ont
from lpcsm.ops.scan import gated_scan
from lpcsm.ops.sinkhorn import sinkhorn


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def dot(a, b):
    return (a * b).sum(-1, keepdim=True)


@pytest.mark.parametrize("length", [1, 16, 17, 300])
def test_the_scan_equals_a_loop(length):
    inputs = gate, value, state = randn(2, length, 3), randn(2, length, 3), randn(2, 3)
    states = []
    for t in range(length):
        decay = (gate[:, t] + 2).sigmoid()
        states.append(state := decay * state + (1 - decay) * value[:, t].tanh())
    fast, plain = gated_scan(gate + 2, *inputs[1:]), torch.stack(states, 1)
    assert_close(fast, plain)
    push = torch.randn_like(plain)
    assert_close(torch.autograd.grad(fast, inputs, push), torch.autograd.grad(plain, inputs, push))


def test_ont_keeps_the_aligned_part_and_amplifies_the_rest():
    c, s, alpha = randn(50, 6), randn(50, 6), 0.7
    x = ont(c, s, alpha)
    aligned = dot(c, s) / dot(s, s) * s
    assert_close(dot(x, s), dot(c, s))
    assert_close(x - aligned, (1 + alpha) * (c - aligned))
    assert_close(ont(c, -1e3 * s, alpha), x)
    assert_close(ont(3 * s, s, alpha), 3 * s)
    assert_close(ont(c, s, 0), c)


def test_ont_is_the_nearest_point_that_keeps_the_overlap():
    c, s, alpha = randn(50, 6), randn(50, 6), 0.7
    x, step = ont(c, s, alpha), 0.01 * randn(20, 50, 6)
    rivals = x + step - dot(step, s) / dot(s, s) * s
    target = (1 + alpha) * c
    assert ((rivals - target).norm(dim=-1) > (x - target).norm(dim=-1)).all()


def test_ont_finds_everything_new_to_an_empty_state():
    c, s = randn(4), torch.zeros(4, dtype=torch.float64, requires_grad=True)
    x = ont(c, s, 0.5)
    assert_close(x, 1.5 * c)
    assert all(g.isfinite().all() for g in torch.autograd.grad(x.sum(), (c, s)))


def test_sinkhorn_is_doubly_stochastic():
    matrices = sinkhorn(torch.randn(500, 4, 4))
    assert (matrices > 0).all()
    assert_close(matrices.sum(-1), torch.ones(500, 4))
    assert_close(matrices.sum(-2), torch.ones(500, 4), atol=0.01, rtol=0)


def test_sinkhorn_survives_extreme_logits_and_low_precision():
    matrices = sinkhorn((1e4 * torch.randn(500, 4, 4)).bfloat16())
    assert_close(matrices.sum(-1), torch.ones(500, 4))


def test_sinkhorns_gradient():
    assert gradcheck(sinkhorn, randn(2, 3, 3))


@pytest.mark.parametrize("window", [None, 1, 4, 50])
@pytest.mark.parametrize(("past", "length"), [(0, 1), (0, 13), (3, 1), (2, 2), (3, 8)])
@pytest.mark.parametrize("kept", [0, 512])
def test_attention_equals_a_masked_softmax(window, past, length, kept, monkeypatch):
    for name, value in {"TILE_QUERIES": 3, "TILE_SCORES": 40, "MAX_KEPT_KEYS": kept}.items():
        monkeypatch.setattr(tiled_attention, name, value)
    past = min(past, (window or 99) - 1)
    query, pair = inputs = randn(2, 3, length, 4), randn(2, 2, 3, past + length, 4)
    key, value = pair
    distance = past + torch.arange(length)[:, None] - torch.arange(past + length)
    hidden = (distance < 0) | (distance >= (window or 99))
    expected = (query @ key.mT / 2).masked_fill(hidden, -torch.inf).softmax(-1) @ value
    fast = attend(query, key, value, window)
    assert_close(fast, expected)

    def derivatives(output):
        first = torch.autograd.grad(output.sin().sum(), inputs, create_graph=True)
        return first, torch.autograd.grad(first[0].square().sum(), inputs, retain_graph=True)

    if length > 1:  # Decoding takes torch's fused operation, which has no second derivative.
        assert_close(derivatives(fast), derivatives(expected))


@pytest.mark.parametrize("seen", [9, 600])
def test_decoding_in_bfloat16_is_near_float32(seen):
    inputs = torch.randn(2, 3, 1, 8), *torch.randn(2, 2, 3, seen, 8)
    narrow = attend(*(x.bfloat16() for x in inputs), None)
    assert_close(narrow.float(), attend(*inputs, None), atol=0.03, rtol=0)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("window", [1, 2, 128, 129, 130, 256])
def test_flex_attention_is_given_just_the_blocks_that_the_window_touches(window, monkeypatch):
    from torch.nn.attention import flex_attention as library

    query, key, value = torch.randn(3, 1, 2, 600, 16)
    assert_close(flex_window(query, key, value, window), attend(query, key, value, window))
    monkeypatch.setattr(library, "flex_attention", lambda *_, block_mask: block_mask)
    ours = flex_window(query, key, value, window)
    theirs = library.create_block_mask(ours.mask_mod, 1, 1, 600, 600, "cpu")
    assert torch.equal(ours.to_dense(), theirs.to_dense())


def test_the_mask_for_a_gpus_fused_attention_takes_no_memory_and_is_causal():
    assert lower_right_mask(2**16, 2**17).numel() < 10
    query, (key, value) = torch.randn(1, 2, 3, 4), torch.randn(2, 1, 2, 8, 4)
    fused = F.scaled_dot_product_attention(query, key, value, lower_right_mask(3, 8))
    assert_close(fused, attend(query, key, value, None))


def test_the_sliced_loss_equals_the_plain_one(monkeypatch):
    monkeypatch.setitem(cross_entropy.SLICE_LOGITS, "cpu", 1)
    inputs = hidden, embedding = randn(3, 101, 5), randn(11, 5)
    targets, weights = torch.randint(11, (3, 101)), torch.rand(3, 101)
    losses = F.cross_entropy((hidden @ embedding.T).mT, targets, reduction="none")
    picked = cross_entropy.log_probs_of(hidden, embedding, targets[..., None])
    assert_close(picked, -losses[..., None])
    fast, also_picked = cross_entropy.weighted_loss(hidden, embedding, targets[..., None], weights)
    assert_close(also_picked, picked)
    plain = (losses * weights).sum()
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(2 * fast, inputs), torch.autograd.grad(2 * plain, inputs))
