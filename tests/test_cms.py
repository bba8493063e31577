"""The Continuum Memory System, in training and in reading."""

from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import VARIANTS, VOCABULARY, random_model, random_tokens
from torch.autograd import gradgradcheck
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.testing import assert_close

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.cms import Continual
from lpcsm.config.reading import Reading
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import LossWeights, OptimizerConfig
from lpcsm.data.batches import TextBatches
from lpcsm.data.tokenizer import END
from lpcsm.errors import InputError
from lpcsm.evaluation.documents import score_documents
from lpcsm.model import checkpoint
from lpcsm.model.language_model import count_parameters
from lpcsm.nested.continual import arm_model, list_arms, with_replay
from lpcsm.ops.delta import delta_rule
from lpcsm.tasks import adapt
from lpcsm.training import rate_mixture
from lpcsm.training.objective import Objective
from lpcsm.training.optimizer import Muon
from lpcsm.training.rate_mixture import RATES
from lpcsm.training.step import Step

BATCH = 32
BATCHES = TextBatches(np.random.default_rng(0).integers(VOCABULARY, size=999), 2, 16, [0])
ADAPT = Adaptation(periods=(4, 6, None), rate=0.1)
READERS = pytest.mark.parametrize("variant", ["full", "associative", "sparse", "transformer"])


def make_step(model, **optimizer):
    return Step(model, OptimizerConfig(**optimizer), LossWeights(), Runtime(), BATCH)


def level(model, index):
    return model.blocks[0].feed_forward.levels[index]


def losses(model, documents, adaptation=None, finds_rate=False):
    """Of the first document."""
    by_start = {}
    for start, _, scored in score_documents(model, documents, adaptation, finds_rate):
        by_start.setdefault(start, scored)
    return np.concatenate(list(by_start.values()))[: len(documents[0])]


def document(length=30):
    return random_tokens(1, length)[0].tolist()


@pytest.mark.parametrize("variant", ["full", "transformer", "chained"])
def test_new_levels_change_neither_the_logits_nor_the_size(variant):
    model, tokens = random_model(VARIANTS[variant]), random_tokens()
    split = model.with_levels((32, 64) if variant == "chained" else (32, 64, 96, None, 32))
    assert_close(split(tokens).logits, model(tokens).logits)
    assert 0 <= count_parameters(split) - count_parameters(model) <= 10  # A share for each level.
    with pytest.raises(InputError, match="periods"):
        split.with_levels([None] * 3)


@pytest.mark.parametrize("matrices", ["muon", "adamw"])
def test_one_level_stepped_every_batch_is_ordinary_training(matrices):
    plain, periodic = (random_model({"cms_periods": (p,)}).float() for p in (None, BATCH))
    for model in (plain, periodic):
        step = make_step(model, matrices=matrices, weight_decay=0.1)
        for index in range(4):
            step(BATCHES(index), 0.01)
    assert_close(list(periodic.parameters()), list(plain.parameters()), rtol=0, atol=0)


@pytest.mark.parametrize("matrices", ["muon", "adamw"])
def test_a_level_is_bit_identical_between_its_steps(matrices):
    model = random_model({"cms_periods": (None, 3 * BATCH)}).float()
    step, moved = make_step(model, matrices=matrices, weight_decay=0.1), []
    optimizer_state = [x for rule in step.optimizers[0].optimizers for x in rule.state]
    for index in range(7):
        watched = [*level(model, 1).parameters(), *optimizer_state]
        before = [x.detach().numpy().tobytes() for x in watched]
        step(BATCHES(index), 0.01)
        moved.append(before != [x.detach().numpy().tobytes() for x in watched])
    assert moved == [False, False, True, False, False, True, False]


def test_a_level_steps_on_the_mean_gradient_at_the_mean_rate():
    model = random_model({"cms_periods": (2 * BATCH,)})
    step, weight = make_step(model), level(model, 0).up.weight
    expected, gradients = weight.detach().clone(), []
    for index, rate in enumerate([0.01, 0.03]):
        step(BATCHES(index), rate)
        gradients.append(weight.grad)
    muon = Muon([expected], OptimizerConfig())
    muon.step([sum(gradients) / 2], torch.tensor(0.02), torch.tensor(False))
    assert_close(weight.detach(), expected)


def test_a_checkpoint_keeps_what_a_level_has_gathered(tokenizer, tmp_path):
    model = random_model({"cms_periods": (2 * BATCH,)}, len(tokenizer)).float()
    model.tokenizer = tokenizer
    make_step(model)(BATCHES(0), 0.01)
    checkpoint.save(model, tmp_path / "model")
    loaded = checkpoint.load(tmp_path / "model")
    assert level(loaded, 0).gathered.abs().sum() > 0
    for each in (model, loaded):
        make_step(each)(BATCHES(1), 0.01)
    assert level(loaded, 0).gathered_tokens == 0
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_continual_arms_move_their_levels_alone():
    config = Continual(periods=[BATCH, 64], lr_scales=[1, 2], replay_share=0.05, held_out_tokens=1)
    arms = list_arms(config, 0.01)
    assert [arm.name for arm in arms[:4:2] + arms[4::4]] == [
        "single_32",
        "single_64",
        "cms",
        "replay",
    ]
    assert Counter(arm.kind for arm in set(arms)) == {"single": 4, "cms": 4, "replay": 4}
    model = arm_model(random_model(), arms[4])
    before, step = deepcopy(model), make_step(model)
    for index in range(2):
        step(BATCHES(index), 0.01)
    for name, weight in model.named_parameters():
        assert torch.equal(weight, before.get_parameter(name)) != (".levels." in name)


def test_replay_takes_its_share_of_rows():
    new, old = (TextBatches(np.full(99, token), 4, 8, [0]) for token in (0, 1))
    assert np.mean([with_replay(new, old, 0.05)(step).tokens for step in range(50)]) == 0.05


@READERS
def test_a_level_that_never_updates_is_the_plain_mlp(variant):
    model, text = random_model(VARIANTS[variant]), document()
    plain = F.cross_entropy(
        model(torch.tensor([[END, *text[:-1]]])).logits[0], torch.tensor(text), reduction="none"
    )
    for adaptation in (None, Adaptation(periods=(None,)), Adaptation(periods=(30, None))):
        assert losses(model, [text], adaptation) == pytest.approx(plain.tolist(), abs=1e-10)


def test_adapting_scores_a_chunk_and_then_steps_on_it():
    model, text = random_model(), document(12)
    tokens, by_hand, state, expected = torch.tensor([END, *text]), deepcopy(model), None, []
    matrices = [p for name, p in by_hand.named_parameters() if ".levels." in name]
    lengths = [0.1 * matrix.detach().norm() for matrix in matrices]
    for start in (0, 4, 8):
        output = by_hand(tokens[None, start : start + 4], state)
        scored = F.cross_entropy(output.logits[0], tokens[start + 1 : start + 5], reduction="none")
        gradients = torch.autograd.grad(scored.sum(), matrices)
        for matrix, length, gradient in zip(matrices, lengths, gradients, strict=True):
            matrix.data -= length * gradient / gradient.norm()
        state, expected = output.state.detach(), expected + scored.tolist()
    adaptation = Adaptation(periods=(4,), rate=0.1)
    assert losses(model, [text], adaptation) == pytest.approx(expected, abs=1e-10)


@READERS
def test_adapting_sees_no_future_and_no_other_document_and_keeps_the_model(variant):
    model, text = random_model(VARIANTS[variant]), document()
    model.trained_length = 20
    before = deepcopy(model.state_dict())
    alone = losses(model, [text], ADAPT)
    assert np.abs(alone - losses(model, [text]))[4:].min() > 1e-9
    for cut in (3, 4, 5, 12, 13, 25):
        others = [document(length) for length in (7, 40, 12)]
        changed = losses(model, [text[:cut] + document(30 - cut), *others], ADAPT)
        assert changed[:cut] == pytest.approx(alone[:cut], abs=1e-10)
    many = [document(length) for length in range(20)] + [text]
    apart = sum(losses(model, [each], ADAPT).sum() for each in many if each)
    assert sum(x.sum() for *_, x in score_documents(model, many, ADAPT)) == pytest.approx(apart)
    assert_close(model.state_dict(), before, rtol=0, atol=0)


@READERS
def test_finding_a_rate_is_the_mixture_of_all_rates_and_of_none(variant):
    model, text = random_model(VARIANTS[variant]), document()
    each = [losses(model, [text], ADAPT.model_copy(update={"rate": rate})) for rate in RATES]
    totals = torch.tensor(np.cumsum([losses(model, [text]), *each], 1))
    first_weights = torch.tensor([0.5] + [0.5 / len(RATES)] * len(RATES), dtype=torch.float64)
    expected = -(first_weights.log()[:, None] - totals).logsumexp(0)
    found = losses(model, [text, document(7), document(40)], ADAPT, finds_rate=True)
    assert found.cumsum() == pytest.approx(expected.tolist(), abs=1e-9)


@pytest.mark.parametrize("is_learnable", [True, False])
def test_a_found_rate_gains_where_it_can_and_never_costs_much(monkeypatch, is_learnable):
    monkeypatch.setattr(rate_mixture, "TRIAL_TOKENS", 0)
    monkeypatch.setattr(rate_mixture, "RATES", (0.05, 1e30) if is_learnable else (30, 1e30))
    model, text = random_model(), document(4) * 20 if is_learnable else document(80)
    found = losses(model, [text, document(21)], ADAPT, finds_rate=True)
    gain = (losses(model, [text]) - found).sum()
    assert gain > (20 if is_learnable else -np.log(2) - 1e-9)
    changed = losses(model, [text[:50] + document(30)], ADAPT, finds_rate=True)
    assert changed[:50] == pytest.approx(found[:50], abs=1e-9)


@pytest.mark.parametrize(("rates", "chosen"), [([1e-9, 0.05, 1e30], 0.05), ([30, 1e30], 0)])
def test_the_stage_picks_its_rate_on_development_text_and_may_not_adapt(rates, chosen):
    model, repeating = random_model(), np.array([*[2, 3, 4, 5] * 20, END])
    settings = Reading(length=40, documents=1, rate="tune", rates=rates, periods=[[4]])
    development = repeating if chosen else np.array([*np.arange(80) * 7 % 20 + 2, END])
    rows = adapt.evaluate(model, settings, repeating, development)
    assert {row["rate"] for row in rows if row["levels"]} == {chosen}


@pytest.mark.parametrize("changes", [{"sparse_control": False}, VARIANTS["transformer"]])
def test_training_through_the_updates_takes_the_true_gradient(changes):
    """Against finite differences, so without the parts whose gradients are straight-through."""
    model, tokens = random_model(changes).with_levels([None] * 3), random_tokens(length=15)
    objective = Objective(model, LossWeights(), ADAPT)
    start = parameters_to_vector(model.parameters()).detach()
    direction = torch.randn_like(start)

    def loss(along):
        vector_to_parameters(start + along * direction, model.parameters())
        return objective(tokens, torch.ones(2, 14))["lm_loss"]

    gradients = torch.autograd.grad(loss(0), list(model.parameters()), materialize_grads=True)
    slope = torch.cat([gradient.flatten() for gradient in gradients]) @ direction
    assert slope.item() == pytest.approx((loss(1e-7) - loss(-1e-7)).item() / 2e-7, rel=1e-5)


def test_the_delta_rule_has_a_second_derivative():
    shapes = [(2, 3, 2, 2), (2, 3, 2, 2), (2, 3, 2, 1), (2,), (2, 2, 2)]
    inputs = [(0.2 + torch.rand(shape).double()).requires_grad_() for shape in shapes]
    assert gradgradcheck(delta_rule, inputs)
