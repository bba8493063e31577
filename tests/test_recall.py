"""The associative memory over long texts, and the episodes that train it."""

import re
from random import Random

import numpy as np
import pytest
import torch
from samples import VARIANTS, prose, random_model, random_tokens

from lpcsm.config.episodes import Episodes
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.train import LossWeights
from lpcsm.data.batches import TextBatches
from lpcsm.data.tokenizer import END
from lpcsm.evaluation.held_out import measure
from lpcsm.evaluation.positions import document_openings, loss_by_position
from lpcsm.model.mixers.associative import signatures
from lpcsm.recall.episodes import EpisodeBatches
from lpcsm.recall.probe import run_probe
from lpcsm.recall.values import usual_name
from lpcsm.recall.wordings import STANDARD, UNSEEN_PHRASING, UNSEEN_WORDINGS, Wording, Writer
from lpcsm.training.objective import Objective

ASSOCIATIVE = VARIANTS["associative"]


@torch.no_grad()
def test_the_state_stays_finite_and_of_one_size_over_a_million_tokens():
    small = {"blocks": 1, "chunk": 64, "window": 8, "mhc": False, "predictive_coding": False}
    model = random_model(ASSOCIATIVE | small).float()
    memory = model.blocks[0].memory.slow
    memory.decay.fill_(30)  # The hardest case: no decay, and every token written in full.
    memory.strength_bias.fill_(30)
    state, sizes, peaks = None, set(), []
    for _ in range(200):
        tokens = random_tokens(length=5003)
        tokens[0] = 7
        output = model(tokens, state)
        state = output.state
        sizes.add(state.nbytes)
        peaks.append(state.blocks[0]["slow"][0].abs().max())
        assert output.hidden.isfinite().all()
    assert state.position > 1_000_000
    assert len(sizes) == 1
    assert max(peaks) < 10 * peaks[0]


def test_signatures_tell_tokens_apart():
    signs = signatures(torch.arange(2000), 64).float()
    overlaps = (signs @ signs.T / 64).fill_diagonal_(0)
    assert overlaps.std() == pytest.approx(64**-0.5, rel=0.05)
    assert overlaps.abs().max() < 0.75


def test_wiping_removes_what_only_the_slow_memory_held(tokenizer):
    changes = ASSOCIATIVE | {"fast_memory": False, "blocks": 1}
    model = random_model(changes, len(tokenizer))
    model.tokenizer = tokenizer
    model.blocks[0].memory.slow.decay.data.fill_(9)
    config = ProbeConfig(prompts=4, gaps=[20], conditions=["wiped"])
    kept, wiped = run_probe(model, np.array(tokenizer.encode(prose()[0])), config)
    assert abs(kept["key_ce"] - kept["control_ce"]) > 1e-6
    assert wiped["key_ce"] == pytest.approx(wiped["control_ce"], abs=1e-12)


def test_episodes_ask_for_the_latest_value_and_weigh_only_answers(tokenizer, monkeypatch):
    monkeypatch.setattr(Writer, "name", lambda _, random: usual_name(random))
    monkeypatch.setattr(
        Writer, "wording", lambda *_, **__: Wording(" <{name}> {value}¶", " [{name}] {value}.")
    )
    text = TextBatches(np.array(tokenizer.encode("".join(prose()))), 30, 400, [0])
    config = Episodes(max_identifiers=4, head_start=4)
    batches, other = (EpisodeBatches(text, tokenizer, config, weight, 20) for weight in (2, 9))
    assert (batches(3).tokens == other(3).tokens).all()
    assert (set(batches(4).weights.flat), set(other(4).weights.flat)) == ({0, 1, 2}, {0, 1, 9})
    assert [batches(step).weights.max() for step in (0, 2, 19)] == [6, 4, 2]
    counts, reassigned, batch = set(), 0, batches(0)
    for tokens, weights in zip(batch.tokens, batch.weights, strict=True):
        row = tokenizer.decode(tokens)
        stated, asked = re.findall(r"<(\w+)> (.+?)¶", row), re.findall(r"\[([A-Z]\w{5})\]", row)
        answers = tokenizer.decode(tokens[1:][weights > 1]).replace(" ", "")
        assert answers == "".join(f"{dict(stated)[name]}." for name in asked).replace(" ", "")
        counts.add(len(asked))
        reassigned += len(stated) - len(asked)
    assert counts == {1, 2, 3, 4}
    assert reassigned


def test_writes_are_charged_for_in_plain_text_alone_and_not_at_first(tokenizer):
    text = TextBatches(np.array(tokenizer.encode("".join(prose()))), 2, 200, [0])
    batches = EpisodeBatches(text, tokenizer, Episodes(max_identifiers=2), 2, 9)
    early, late = batches(2), batches(3)
    assert not early.charges.any()
    assert late.charges.mean() > 0.2
    assert not late.charges[late.weights > 1].any()
    inputs = {n: torch.from_numpy(x) for n, x in late._asdict().items() if x is not None}
    for variant, is_charged in (("associative", True), ("full", False)):
        model = random_model(VARIANTS[variant], len(tokenizer))
        free, charged = (Objective(model, LossWeights(write=w), None)(**inputs) for w in (0, 1))
        assert (charged["loss"] > free["loss"]) == is_charged


def test_training_has_many_shapes_and_none_of_the_unseen_wordings():
    writer = Writer(Random(0), prose()[0])
    drawn = [writer.wording(value_is_a_word=False) for _ in range(5000)]
    trained = {template for wording in drawn for template in wording}
    assert set(STANDARD) <= trained
    assert not trained & {t for wording in (UNSEEN_PHRASING, *UNSEEN_WORDINGS) for t in wording}
    assert any(w.statement.index("{value}") < w.statement.index("{name}") for w in drawn)
    assert max(len(w.question.rpartition("{name}")[2].split()) for w in drawn) > 6


def test_loss_by_position_scores_the_openings_of_long_documents():
    documents = [np.random.default_rng(size).integers(2, 20, size) for size in (50, 40, 41, 90)]
    tokens = np.concatenate([[*document, END] for document in documents])
    openings = document_openings(tokens, length=40, count=2, end=END)
    assert np.array_equal(openings, [documents[0][:41], documents[2]])
    model = random_model()
    losses = measure(model, np.array(openings))["loss"]
    expected = {16: losses[:, :16].mean(), 32: losses[:, 16:32].mean(), 40: losses[:, 32:].mean()}
    assert {r["position"]: r["loss"] for r in loss_by_position(model, openings)} == pytest.approx(
        expected
    )
