import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch.testing import assert_close

from lpcsm.ops import cross_entropy
from lpcsm.ops.attention import attend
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
def test_attention_equals_a_masked_softmax(window, past, length):
    past = min(past, (window or 99) - 1)
    query, (key, value) = randn(2, 3, length, 4), randn(2, 2, 3, past + length, 4)
    distance = past + torch.arange(length)[:, None] - torch.arange(past + length)
    hidden = (distance < 0) | (distance >= (window or 99))
    expected = (query @ key.mT / 2).masked_fill(hidden, -torch.inf).softmax(-1) @ value
    assert_close(attend(query, key, value, window), expected)


def test_the_sliced_loss_equals_the_plain_one(monkeypatch):
    monkeypatch.setitem(cross_entropy.SLICE_LOGITS, "cpu", 1)
    inputs = hidden, embedding = randn(3, 101, 5), randn(11, 5)
    targets, weights = torch.randint(11, (3, 101)), torch.rand(3, 101)
    losses = F.cross_entropy((hidden @ embedding.T).mT, targets, reduction="none")
    assert_close(cross_entropy.token_losses(hidden, embedding, targets), losses)
    fast = cross_entropy.weighted_loss(hidden, embedding, targets, weights)
    plain = (losses * weights).sum()
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(2 * fast, inputs), torch.autograd.grad(2 * plain, inputs))
