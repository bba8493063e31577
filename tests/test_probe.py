from random import Random
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
import torch
from samples import VARIANTS, prose, random_model

from lpcsm.config.conditions import Condition
from lpcsm.config.probe import ProbeConfig
from lpcsm.recall.probe import run_probe
from lpcsm.recall.prompts import Cell, build_prompts
from lpcsm.recall.values import CODE_SYMBOLS as SYMBOLS
from lpcsm.recall.values import TRAINED_KINDS, draw, draw_names
from lpcsm.runtime.device import PIECE_TOKENS


@pytest.fixture(scope="module")
def text(tokenizer):
    return np.array(tokenizer.encode("".join(prose()[:5])))


class Copier:
    """Completes a question from the last statement about its name, if within `reach` tokens."""

    device, trained_length, attention_reach, window = torch.device("cpu"), 64, 10, 10

    def __init__(self, tokenizer, reach):
        self.tokenizer, self.end, self.reach = tokenizer, tokenizer.end, reach

    def rows_at_once(self, length):
        return 100

    def read(self, context, following):
        return self(context, None).state

    def __call__(self, tokens, state):
        seen = torch.cat([state.seen, tokens], 1) if state else tokens
        logits = torch.zeros(*tokens.shape, len(self.tokenizer))
        for row, ids in enumerate(tokens.tolist()):
            asked = self.tokenizer.decode(ids)
            if asked.startswith(" Recall the code for "):
                name = asked.split()[4].rstrip(":")
                past = self.tokenizer.decode(state.seen[row, -self.reach :].tolist())
                _, found, rest = past.rpartition(f"{name} is ")
                start = len(self.tokenizer.encode(f" Recall the code for {name}: ")) - 1
                for offset, token in enumerate(self.tokenizer.encode(rest[:SYMBOLS] * bool(found))):
                    logits[row, start + offset, token] = 30
        return SimpleNamespace(logits=logits, state=SimpleNamespace(seen=seen, nbytes=seen.nbytes))


def test_a_copier_is_perfect_within_its_reach_and_blind_past_it(tokenizer, text):
    config = ProbeConfig(prompts=25, gaps=[100, 300], identifiers=[1, 4], conditions=["reassigned"])
    rows = run_probe(Copier(tokenizer, reach=200), text, config)
    assert len(rows) == 6
    for row in rows:
        if row["gap"] == 100:
            assert (row["exact_match"], row["control_exact_match"]) == (1, 0)
            assert row["key_ce"] < 1e-6 < 20 < row["control_ce"]
        else:
            assert row["exact_match"] == 0
            assert row["key_ce"] == row["control_ce"] == pytest.approx(np.log(len(tokenizer)))


def test_a_model_gains_nothing_past_what_it_can_see(tokenizer, text):
    model = random_model(VARIANTS["window_only"] | {"window": 20}, len(tokenizer))
    model.tokenizer = tokenizer
    near, far = run_probe(model, text, ProbeConfig(prompts=4, gaps=[1, 41]))
    assert abs(near["key_ce"] - near["control_ce"]) > 1e-6
    assert far["key_ce"] == pytest.approx(far["control_ce"], abs=1e-12)


@pytest.mark.parametrize("variant", ["full", "sparse", "transformer"])
def test_scores_do_not_depend_on_how_prompts_are_cut_up(tokenizer, text, variant, monkeypatch):
    model, config = (
        random_model(VARIANTS[variant], len(tokenizer)),
        ProbeConfig(prompts=3, gaps=[30]),
    )
    model.tokenizer = tokenizer
    (whole,) = run_probe(model, text, config)
    monkeypatch.setitem(PIECE_TOKENS, "cpu", 50)
    monkeypatch.setattr("lpcsm.model.language_model.CACHED_TOKENS", 250)
    monkeypatch.setattr("lpcsm.model.language_model.TABLED_TOKENS", 250)
    assert run_probe(model, text, config) == [pytest.approx(whole)]


def test_the_control_differs_in_the_identifier_alone_and_the_gap_is_exact(tokenizer, text):
    prompts = build_prompts(tokenizer, text, Cell(150, 4, "standard"), 20, Random(0))
    stated_at = slice(-150 - SYMBOLS - 1, -150 - 1)
    answers = prompts.question[prompts.is_answer].reshape(20, SYMBOLS)
    assert (prompts.stated[:, stated_at] == answers).all()
    differs = prompts.stated != prompts.control
    assert differs[:, stated_at].any(1).all()
    assert differs.sum() == differs[:, stated_at].sum()
    texts = [tokenizer.decode(row) for row in prompts.stated]
    assert all(text.count(" The code for ") == 4 for text in texts)
    later = {tokenizer.decode(row[-150:]).count(" The code for ") for row in prompts.stated}
    assert later == {0, 1, 2, 3}


@pytest.mark.parametrize("condition", get_args(Condition))
@pytest.mark.parametrize("share", [1, 3])
def test_every_answer_is_stated_and_only_values_differ_in_the_control(
    tokenizer, text, condition, share
):
    prompts = build_prompts(tokenizer, text, Cell(40, 1, condition), 12, Random(0), share)
    assert (prompts.stated[:, -40:] == prompts.control[:, -40:]).all()
    for stated, control, questions, is_answer in zip(*prompts[:4], strict=True):
        for question, where in zip(questions, is_answer, strict=True):
            answer = tokenizer.decode(question[where]).removesuffix(".")
            assert len(answer) >= 4
            assert answer in tokenizer.decode(stated)
            assert answer not in tokenizer.decode(control)
        assert (stated != control).sum() <= is_answer.sum()


def test_prompts_that_share_a_text_are_each_scored_against_their_own_control(tokenizer, text):
    config = ProbeConfig(prompts=12, share=4, gaps=[50], conditions=["unseen_filler"])
    for row in run_probe(Copier(tokenizer, reach=999), text, config):
        assert (row["texts"], row["exact_match"], row["control_exact_match"]) == (3, 1, 0)


def test_cells_that_cannot_fit_are_left_out(tokenizer, text):
    config = ProbeConfig(prompts=2, gaps=[10, 100], identifiers=[4])
    assert [row["gap"] for row in run_probe(Copier(tokenizer, 999), text, config)] == [100]


def test_training_and_the_probe_share_no_name_or_identifier(tokenizer):
    def drawn(pool):
        random = Random(0)
        return {*draw_names(random, pool, 3000)}, {
            draw(TRAINED_KINDS["code"], random, pool) for _ in range(3000)
        }

    for trained, probed in zip(drawn("train"), drawn("probe"), strict=True):
        assert not trained & probed
    assert {len(tokenizer.encode(identifier)) for identifier in probed} == {SYMBOLS}


def test_the_distance_says_just_when_one_window_sees_the_identifier(tokenizer, text):
    prompts = build_prompts(tokenizer, text, Cell(3, 1, "standard"), 2, Random(repr((0, 3, 1))))
    stated_at = prompts.stated.shape[1] - 3 - SYMBOLS - 1
    predicted_from = prompts.stated.shape[1] + prompts.is_answer.argmax(-1).max() - 1
    model = random_model({"window": 40}, len(tokenizer))
    model.tokenizer = tokenizer
    (row,) = run_probe(model, text, ProbeConfig(prompts=2, gaps=[3]))
    assert (row["distance"], row["window"]) == (predicted_from - stated_at, 40)
