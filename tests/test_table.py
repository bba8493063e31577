"""The n-gram table: its index against a search of the text, its bounds, and what it can learn."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from reference import reference_logits
from reference_table import occurrences
from samples import VARIANTS, VOCABULARY, prose, random_model, random_tokens
from torch.testing import assert_close

from lpcsm.config.episodes import Episodes
from lpcsm.config.probe import ProbeConfig
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import LossWeights, OptimizerConfig
from lpcsm.data.batches import PAST_ROWS, TextBatches
from lpcsm.data.tokenizer import END
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.mixers.ngram_table import NgramTable
from lpcsm.model.ngram_index import NgramIndex
from lpcsm.model.passages import SPAN
from lpcsm.model.state import State
from lpcsm.recall.episodes import EpisodeBatches
from lpcsm.recall.probe import run_probe
from lpcsm.training.objective import Objective
from lpcsm.training.step import Step

SPARSE = VARIANTS["sparse"]


@pytest.mark.parametrize("seed", range(4))
def test_however_the_text_is_cut_the_index_finds_what_a_search_does(seed):
    random = np.random.default_rng(seed)
    settings = NgramTable.Settings(orders=(1, 3, 5), depth=2, horizon=random.choice([30, 999]))
    text = random.integers(random.integers(2, 5), size=(2, 400))
    index = NgramIndex.empty(settings.orders, 2)
    for start, stop in pairwise([0, *np.unique(random.integers(1, 400, 60)), 400]):
        index = index.extended(text[:, start:stop])
        found = index.matches(1, settings.depth, settings.horizon)
        ends = np.where(found.length, found.end + stop - index.text.shape[1], -1)
        for row in range(2):
            pairs = list(zip(ends[row, 0], found.length[row, 0], strict=True))
            assert pairs == occurrences(settings, text[row, :stop].tolist())
        index = index.compacted(settings.horizon)
        assert len(index.runs) <= 3


def test_the_state_is_bounded_and_a_match_is_found_a_million_tokens_back():
    settings, random = NgramTable.Settings(), np.random.default_rng(0)
    index, sizes, name = NgramIndex.empty(settings.orders, 1), [], np.array([[7, 8, 9, 10]])
    for piece in range(44):
        tokens = random.integers(11, 50_000, (1, 2**16))
        if piece == 28:
            tokens[:, :5] = [*name[0], 4]
        index = index.extended(tokens).compacted(settings.horizon + SPAN + 1)
        sizes.append(index.text.nbytes + sum(run.nbytes for run in index.runs))
    assert max(sizes) < 62e6
    index = index.extended(name)
    found = index.matches(1, settings.depth, settings.horizon)
    assert set(index.tokens_at(found.end + 1)[found.length == 4]) == {4}
    assert set(found.end[found.length == 4]) == {index.text.shape[1] - 1 - 2**20}


@pytest.mark.parametrize("variant", ["sparse", "short_table"])
@torch.no_grad()
def test_a_text_longer_than_any_passage_equals_the_reference_in_any_pieces(variant):
    model, tokens = random_model(VARIANTS[variant]), random_tokens(1, 200)
    state, pieces = None, []
    for piece in tokens.tensor_split([1, 2, 70, 71, 130, 190], 1):
        state = (output := model(piece, state)).state
        pieces.append(output.logits[0])
    assert_close(torch.cat(pieces), reference_logits(model, tokens[0]), rtol=1e-9, atol=1e-9)


def test_losses_in_training_and_scoring_are_those_of_the_logits():
    model, tokens, past = random_model(SPARSE), random_tokens(length=40), random_tokens(length=50)
    output = model(tokens[:, :-1], State(table=model.table.remember(past)))
    assert_close(output.logits.exp().sum(-1), torch.ones(2, 39).double())
    expected = F.cross_entropy(output.logits.mT, tokens[:, 1:], reduction="none")
    assert_close(output.losses(tokens[:, 1:]), expected)
    trained = Objective(model, LossWeights(), None)(tokens, torch.ones(2, 39), past)["lm_loss"]
    assert_close(trained, expected.mean())
    weights = list(model.table.parameters())
    assert_close(
        torch.autograd.grad(trained, weights), torch.autograd.grad(expected.mean(), weights)
    )
    assert not torch.allclose(model(tokens[:, :-1]).logits, output.logits)


def test_a_rows_past_is_what_its_own_document_has_before_it():
    tokens = np.arange(VOCABULARY, 2000)
    tokens[[300, 310, 1500]] = END
    batch = TextBatches(tokens, 150, 8, [0], end=END)(0)
    for row, past in zip(batch.tokens, batch.past, strict=True):
        start = row[1] - 1 - VOCABULARY if row[0] == END else row[0] - VOCABULARY
        opening = max(first for first in (0, 301, 311, 1501) if first <= start)
        assert (
            past[past != END].tolist()
            == tokens[max(opening, start - 8 * PAST_ROWS) : start].tolist()
        )
    halves = batch.halved()
    assert (halves.past[150:, -4:] == batch.tokens[:, :4]).all()


def test_trained_on_short_rows_it_recalls_far_beyond_them_and_nothing_once_wiped(tokenizer):
    config = random_model(SPARSE).config.override({"width": 32, "blocks": 1, "chunk": 16})
    model, text = (
        LanguageModel(config, len(tokenizer)),
        np.array(tokenizer.encode("".join(prose()))),
    )
    model.tokenizer, rows = tokenizer, TextBatches(text[:-9000], 4, 160, [0], end=END)
    batches = EpisodeBatches(rows, tokenizer, Episodes(max_identifiers=3), 8, 300)
    step = Step(model, OptimizerConfig(adamw_lr_scale=1), LossWeights(), Runtime(), 640)
    for index in range(300):
        step(batches(index), 0.02 * min(1, (300 - index) / 100))
    asked = ProbeConfig(prompts=20, gaps=[4000], conditions=["wiped"])
    kept, wiped = run_probe(model, text[-9000:], asked)
    assert kept["exact_match"] > 0.5
    assert kept["control_exact_match"] == wiped["exact_match"] == 0


def test_in_bfloat16_a_long_row_of_few_tokens_keeps_the_readers_gradient():
    model, tokens = random_model(SPARSE).float(), torch.randint(4, 12, (1, 8192))
    gradients = []
    for in_bfloat16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            logits = model(tokens[:, :-1]).logits[0].float()
        loss = F.cross_entropy(logits, tokens[0, 1:])
        gradients += torch.autograd.grad(loss, model.table.reader.embed)
    plain, fast = gradients
    assert (fast - plain).norm() < 0.1 * plain.norm()
