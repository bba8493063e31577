"""Using a trained model, in Python and from the command line."""

import json
import math
import re
import tracemalloc
from html import unescape

import pytest
import torch
import torch.nn.functional as F
from samples import VARIANTS, prose, speaking_model

import lpcsm
from lpcsm.cli import main
from lpcsm.data import tokenizer as tokenizer_module
from lpcsm.data.tokenizer import END
from lpcsm.errors import InputError
from lpcsm.evaluation.held_out import measure
from lpcsm.inference.inspection import token_signals
from lpcsm.model import checkpoint


@pytest.fixture
def model(tokenizer):
    return speaking_model(tokenizer)


@pytest.fixture
def command(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint.save(model, tmp_path / "model")

    def run(name, *arguments):
        main([name, "model", *arguments, "--threads", "1"])
        return capsys.readouterr().out

    return run


def say(model, prompt="We the", **settings):
    return "".join(lpcsm.generate(model, prompt, **{"max_tokens": 20} | settings))


def test_greedy_text_is_the_argmax_of_whole_passes(model):
    tokens = model.tokenizer.encode("We the")
    for _ in range(20):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    greedy = say(model, temperature=0)
    assert "We the" + greedy == model.tokenizer.decode(tokens)
    assert say(model, top_p=1e-9) == say(model, temperature=1e-300) == greedy


def test_sampling_follows_its_seed(model):
    assert say(model, seed=1) == say(model, seed=1) != say(model, seed=2)
    assert say(model, "") != say(model, "")


def test_the_stop_head_ends_the_text(model):
    model.stop_head.bias.data.fill_(99)
    assert say(model) == ""


@pytest.mark.parametrize("bad", [{"temperature": -1}, {"temperature": math.nan}, {"top_p": 0}])
def test_bad_sampling_is_refused_at_once(model, bad):
    with pytest.raises(InputError, match="must be"):
        lpcsm.generate(model, **bad)


def test_a_stream_of_lines_gives_the_tokens_of_the_whole_text(tokenizer, monkeypatch):
    monkeypatch.setattr(tokenizer_module, "PASSAGE_CHARACTERS", 40)
    text = prose()[3] + "\n\n    x² =  1\t \n" + prose()[9]
    for lines in ([text], text.splitlines(keepends=True)):
        assert list(tokenizer.encode_stream(lines)) == tokenizer.encode(text)


def test_evaluate_is_the_loss_of_whole_documents(model):
    texts, total = [prose()[0] * 3, "", "naïve ∑", prose()[1]], 0
    for tokens in (torch.tensor([END, *model.tokenizer.encode(text)]) for text in texts if text):
        logits = model(tokens[None, :-1]).logits[0]
        total += F.cross_entropy(logits, tokens[1:], reduction="sum").item()
    score = lpcsm.evaluate(model, texts)
    assert (score.documents, score.bytes) == (3, len("".join(texts).encode()))
    assert score.loss * score.tokens == pytest.approx(total, rel=1e-5)
    assert score.bits_per_byte == pytest.approx(total / math.log(2) / score.bytes, rel=1e-5)


def test_evaluate_holds_no_more_of_a_longer_document(model):
    def peak(lines):
        tracemalloc.start()
        lpcsm.evaluate(model, [(prose()[i % 60] + "\n" for i in range(lines))])
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(40) < 1.2 * peak(8)


def test_eval_reads_a_file_as_users_save_it(command, model, tmp_path):
    text = "Première ligne.\n\nSecond line.\n"
    (tmp_path / "à lire.TXT").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (tmp_path / "rows.jsonl").write_text(json.dumps({"body": text}) + '\n\n{"body": null}\n')
    expected = pytest.approx(lpcsm.evaluate(model, text)._asdict())
    assert json.loads(command("eval", "à lire.TXT", "--json")) == expected
    assert json.loads(command("eval", "rows.jsonl", "--text-field", "body", "--json")) == expected
    assert command("eval", "à lire.TXT") != command(
        "eval", "à lire.TXT", "--adapt", "--periods", "4", "never"
    )


def test_odd_text_is_read_everywhere_as_the_corpus_stage_reads_it(command, model, tmp_path):
    odd, clean = (
        "Half \ud83d of a pair,\r\na NUL \0 and \udc9c.",
        "Half ? of a pair,\na NUL \0 and ?.",
    )
    (tmp_path / "odd.jsonl").write_text(json.dumps({"text": odd}))
    (tmp_path / "odd.txt").write_text(clean)
    expected = lpcsm.evaluate(model, clean)
    assert lpcsm.evaluate(model, odd) == expected
    for name in ("odd.jsonl", "odd.txt"):
        assert json.loads(command("eval", name, "--json")) == expected._asdict()
        command("probe", "--filler", name, "--prompts", "2")
    assert say(model, odd, seed=1) == say(model, clean, seed=1)
    assert lpcsm.probe(model, odd, prompts=2) == lpcsm.probe(model, clean, prompts=2)
    assert model.tokenizer.decode(model.tokenizer.encode("\ud83d")) == "?"
    command("generate", "--file", "odd.txt")
    command("inspect", "--file", "odd.txt")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "absent.txt"], "matches no file"),
        (["eval", "empty.txt"], "no text to score"),
        (["eval", "empty.txt", "--rate", "1"], "no effect"),
        (["eval", "empty.txt", "--adapt", "--rate", "-1"], "rate"),
        (["eval", "math"], "not inside a study"),
        (["probe", "--filler", "empty.txt"], "no text"),
        (["probe", "--filler", "empty.txt", "--gaps", "99999999"], "gaps"),
        (["generate", "--file", "model"], "not UTF-8"),
        (["inspect", "--file", "empty.txt"], "0 tokens"),
        (["inspect", "text", "--out", "model"], ".html"),
    ],
)
def test_bad_input_gets_a_message(command, tmp_path, arguments, message):
    (tmp_path / "empty.txt").touch()
    with pytest.raises(SystemExit, match=message):
        command(*arguments)


def test_generate_and_probe_commands_give_what_python_does(command, model, tmp_path):
    said = command("generate", "We the", "--seed", "3", "--max-tokens", "20")
    assert said == f"We the{say(model, seed=3)}\n"
    (tmp_path / "filler.txt").write_text(prose()[0])
    options = ["--filler", "filler.txt", "--prompts", "4", "--conditions", "wiped"]
    rows = lpcsm.probe(model, prose()[0], prompts=4, conditions=["wiped"])
    assert json.loads(command("probe", *options, "--json")) == rows
    assert f"{rows[0]['key_ce']:.3f}" in command("probe", *options)


def test_the_inspection_page_shows_the_text_as_text(command, tmp_path):
    text = '<script>alert("é")</script> & more\n  ∑'
    command("inspect", text)
    page = (tmp_path / "inspect.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert unescape("".join(re.findall(r"<span [^>]+>([^<]*)</span>", page))) == text
    assert all(name in page for name in ("mismatch", "sparse ratio", "memory write"))


@pytest.mark.parametrize("variant", ["full", "associative", "transformer"])
def test_a_tokens_signals_are_those_of_reading_it(tokenizer, variant):
    model, tokens = speaking_model(tokenizer, VARIANTS[variant]), [5, 6, 7, 8, 9, 10, 11]
    signals = token_signals(model, tokens)
    measured = measure(model, torch.tensor([[END, *tokens[:5], 0]]).numpy())
    assert {len(values) for values in signals.values()} == {7}
    assert signals.pop("loss")[4] == pytest.approx(measured["loss"][0, 4])
    for name, values in signals.items():  # The fifth token closes a chunk.
        assert values[4] == pytest.approx(measured[name][:, 0, -1].mean())
