from functools import cache

import numpy as np
import pytest
import torch
from samples import TINY, VARIANTS, VOCABULARY, random_model
from torch.testing import assert_close

import lpcsm
from lpcsm.config.runtime import Runtime
from lpcsm.config.train import Budget, LossWeights, OptimizerConfig
from lpcsm.data.batches import TextBatches, spread_rows
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure, summarise
from lpcsm.model import checkpoint
from lpcsm.model.language_model import LanguageModel
from lpcsm.runtime.device import explain_memory
from lpcsm.training.loop import Loop
from lpcsm.training.optimizer import AdamW, Muon, build_optimizers, lr_share
from lpcsm.training.snapshots import Snapshots
from lpcsm.training.step import Step

TEXT = np.tile(np.arange(VOCABULARY), 100)
BUDGET = Budget(tokens=64 * 40, length=16, batch_tokens=64, lr=0.05)
BATCHES = TextBatches(TEXT, BUDGET.rows, BUDGET.length, [0])
GOING = torch.tensor(False)


def make_step(model, **runtime):
    return Step(model, OptimizerConfig(), LossWeights(), Runtime(**runtime), BUDGET.batch_tokens)


def make_loop(model, folder, batches=BATCHES):
    step, rows = make_step(model), spread_rows(TEXT, 16, 64)
    return Loop(
        step=step,
        batches=batches,
        budget=BUDGET,
        score=lambda: {"val_loss": measure(model, rows)["loss"].mean()},
        scores=2,
        snapshots=Snapshots(folder, step.state),
        snapshot_seconds=0,
    )


def test_a_fresh_model_learns_and_every_term_is_measured(tmp_path):
    curve = make_loop(LanguageModel(TINY, VOCABULARY), tmp_path).run("").curve
    assert curve[0]["val_loss"] > 2.5 > 0.3 > curve[-1]["val_loss"]
    last, weights = curve[-1], LossWeights().model_dump()
    terms = [weights[term] * last[f"{term}_loss"] for term in ("prediction", "sparsity", "stop")]
    assert last["loss"] == pytest.approx(last["lm_loss"] + sum(terms))
    assert {"lr", "grad_norm", "sparse_ratio", "write_gate", "novelty_share"} < last.keys()


def test_micro_batches_add_up_to_the_batch():
    whole, parts = random_model(), random_model()
    measures = make_step(whole)(BATCHES(0), 0.01)
    assert_close(make_step(parts, micro_batch_tokens=48)(BATCHES(0), 0.01), measures)
    assert_close(parts.state_dict(), whole.state_dict())


@pytest.mark.parametrize("variant", ["fixed", "associative", "sparse", "transformer"])
def test_the_blocks_and_the_losses_compile_whole_and_once(variant):
    torch.compiler.reset()
    eager, compiled = (random_model(VARIANTS[variant]).float() for _ in range(2))
    step, options = make_step(compiled), {"fullgraph": True, "backend": "aot_eager"}
    step._objective.compiled = cache(lambda function: torch.compile(function, **options))
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_close(step(BATCHES(0), 0.01), make_step(eager)(BATCHES(0), 0.01))


def stop_at(last):
    def batches(step):
        if step == last:
            raise KeyboardInterrupt
        return BATCHES(step)

    return batches


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, damaged, capsys):
    unbroken, resumed = random_model().float(), random_model().float()
    expected = make_loop(unbroken, tmp_path / "unbroken").run("")
    with pytest.raises(KeyboardInterrupt):
        make_loop(random_model().float(), tmp_path, stop_at(13)).run("")
    if damaged:
        newest = max(tmp_path.glob("*.snapshot"))
        newest.write_bytes(newest.read_bytes()[:-1] + b"?")
    progress = make_loop(resumed, tmp_path).run("")
    messages = capsys.readouterr().err
    assert f"resuming at step {13 - damaged}" in messages
    assert ("is damaged" in messages) == damaged
    assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
    for ours, theirs in zip(progress.curve, expected.curve, strict=True):
        assert ours | {"tokens_per_second": 0} == theirs | {"tokens_per_second": 0}


def test_a_full_disk_keeps_the_last_snapshot(tmp_path):
    snapshots = Snapshots(tmp_path, [torch.ones(3)])
    snapshots.save(1, {"step": 1})
    (tmp_path / f"{2:012}.snapshot.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"cannot write .*snapshot: No space left"):
        snapshots.save(2, {"step": 2})
    assert snapshots.restore() == {"step": 1}


def test_a_loss_that_is_not_finite_stops_before_its_update(tmp_path):
    def poisoned(step):
        batch = BATCHES(step)
        batch.weights[0, 0] = np.nan if step == 4 else 1
        return batch

    model, healthy = random_model().float(), random_model().float()
    with pytest.raises(InputError, match="not finite at step 5"):
        make_loop(model, tmp_path / "a", poisoned).run("")
    with pytest.raises(KeyboardInterrupt):
        make_loop(healthy, tmp_path / "b", stop_at(4)).run("")
    assert_close(model.state_dict(), healthy.state_dict(), rtol=0, atol=0)


def test_running_out_of_memory_names_the_param():
    with pytest.raises(InputError, match=r"runtime\.micro_batch_tokens"), explain_memory():
        torch.empty(2**58)


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_the_update_rules_match_torchs(shape):
    config = OptimizerConfig(adamw_lr_scale=1, weight_decay=0.1)
    start = torch.randn(2, *shape)
    for rule, optimizer, tolerance in (
        (lambda p: Muon(p, config), lambda p: torch.optim.Muon(p, 0.01), 2e-3),  # Theirs is bf16.
        (
            lambda p: AdamW(p, config, 0.1),
            lambda p: torch.optim.AdamW(p, 0.01, (0.9, 0.95), weight_decay=0.1),
            1e-6,
        ),
    ):
        ours, theirs = ([x.clone() for x in start] for _ in range(2))
        our_rule, their_optimizer = rule(ours), optimizer(theirs)
        for gradients in torch.randn(3, 2, *shape):
            our_rule.step(list(gradients.clone()), torch.tensor(0.01), GOING)
            theirs[0].grad, theirs[1].grad = gradients
            their_optimizer.step()
        assert_close(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("matrices", ["muon", "adamw"])
def test_every_parameter_has_one_rule(matrices):
    model = random_model({"cms_periods": (None, 64, 128)})
    rules = build_optimizers(model, OptimizerConfig(matrices=matrices), 64)
    assert sorted(id(p) for rule in rules for p in rule.parameters) == sorted(
        map(id, model.parameters())
    )


def test_the_rate_rises_stays_and_falls():
    rates = [lr_share(step, 10, OptimizerConfig(warmup_share=0.2)) for step in range(10)]
    assert rates == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_a_model_that_knows_nothing_scores_the_uniform_loss(tokenizer):
    model = random_model(vocabulary=len(tokenizer))
    model.tokenizer = tokenizer
    model.output_gain.data.zero_()
    text = "naïve ∑ of the people"
    rows = np.array([[1, *tokenizer.encode(text)]])
    with np.errstate(invalid="raise"):
        summary = summarise(model, rows, np.full(len(tokenizer), 7))
    for name in ("val_loss", "unigram_loss", "uniform_loss"):
        assert summary[name] == pytest.approx(np.log(len(tokenizer)))
    bits = np.log2(len(tokenizer)) * (rows.size - 1)
    assert summary["bits_per_byte"] == pytest.approx(bits / len(text.encode()))


def test_a_checkpoint_gives_back_the_model_and_its_tokenizer(tokenizer, tmp_path):
    model = random_model({"fixed_ratios": (0.3, 0.6)}, len(tokenizer)).float()
    model.tokenizer, model.trained_length = tokenizer, 16
    for name in "ab":
        checkpoint.save(model, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    loaded = lpcsm.load(str(tmp_path / "a"))
    tokens = torch.tensor([loaded.tokenizer.encode("We the people")])
    assert torch.equal(loaded(tokens).logits, model(tokens).logits)
    assert (loaded.training, loaded.config, loaded.trained_length) == (False, model.config, 16)
    assert loaded.double()(tokens).logits.dtype == torch.float64

    (tmp_path / "cut").write_bytes((tmp_path / "a").read_bytes()[:-9])
    torch.save({}, tmp_path / "pickle")
    for name in ("cut", "pickle", "absent"):
        with pytest.raises(InputError, match=f"cannot read .*{name}"):
            lpcsm.load(tmp_path / name)
