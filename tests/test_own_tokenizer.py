"""Tokenizers that someone else has trained."""

import numpy as np
import pytest
import torch
from pretrained import END_TEXT, sentencepiece_model, trained_tokenizer
from samples import TINY, prose
from sentencepiece import SentencePieceProcessor
from transformers import AutoModelForCausalLM, AutoTokenizer

import lpcsm
from lpcsm.cli import main
from lpcsm.data import tokenizer as tokenizer_module
from lpcsm.errors import InputError
from lpcsm.hf.named_tokenizer import open_tokenizer
from lpcsm.model.language_model import LanguageModel

TEXT = " ".join(prose()[3].split())
KINDS = ["byte_level", "metaspace", "bare_json", "sentencepiece", "sentencepiece_without_end"]


@pytest.fixture(scope="module", params=KINDS)
def existing(request, tmp_path_factory):
    """Ours for it, and how its own library encodes."""
    kind, folder = request.param, tmp_path_factory.mktemp("tokenizer")
    if kind.startswith("sentencepiece"):
        stored = sentencepiece_model(eos_id=-1 if kind.endswith("end") else 2)
        (folder / "spm.model").write_bytes(stored)
        theirs = SentencePieceProcessor(model_proto=stored)
        return open_tokenizer(str(folder / "spm.model")), theirs.encode
    theirs = trained_tokenizer("byte_level" if kind == "bare_json" else kind)
    theirs.save_pretrained(folder)
    (folder / "mine.json").write_bytes((folder / "tokenizer.json").read_bytes())
    named = folder / "mine.json" if kind == "bare_json" else folder
    return open_tokenizer(str(named)), theirs.encode


def test_it_gives_its_own_ids_whole_or_in_passages(existing, monkeypatch):
    ours, encode = existing
    monkeypatch.setattr(tokenizer_module, "PASSAGE_CHARACTERS", 40)
    text = prose()[3] + "\n\n    x =  1\t \n" + prose()[9]
    assert ours.encode(text) == ours.encode_many([text])[0] == encode(text)
    assert list(ours.encode_stream(text.splitlines(keepends=True))) == encode(text)
    assert ours.decode(ours.encode(TEXT)) == TEXT
    assert "".join(ours.decode_stream(ours.encode_within(". And"))) == ". And"
    assert ours.end not in ours.encode(f"Text {END_TEXT} </s> {ours.pieces[ours.end]}")
    assert ours.token_bytes[ours.end] == b""


def test_it_travels_in_the_checkpoint_and_the_export(existing, tmp_path):
    ours, encode = existing
    model = LanguageModel(TINY.override({"table": "ngram_table"}), len(ours), ours.end)
    model.tokenizer, model.trained_length = ours, 32
    tuned = lpcsm.finetune(model, prose()[:3], tokens=512).model
    lpcsm.save(tuned, tmp_path / "model.safetensors")
    main(["export", str(tmp_path / "model.safetensors"), str(tmp_path / "exported")])
    for path in ("model.safetensors", "exported"):
        again = lpcsm.load(tmp_path / path)
        assert (again.end, again.tokenizer.encode(TEXT)) == (ours.end, encode(TEXT))
        assert lpcsm.evaluate(again, TEXT) == lpcsm.evaluate(tuned, TEXT)
    assert lpcsm.evaluate(tuned, TEXT).bytes == len(TEXT.encode())
    assert len(lpcsm.probe(tuned, TEXT, gaps=[8], conditions=["word"], prompts=2)) == 2

    tokenizer, network = (
        auto.from_pretrained(tmp_path / "exported", trust_remote_code=True)
        for auto in (AutoTokenizer, AutoModelForCausalLM)
    )
    inputs = tokenizer(TEXT[:200], return_tensors="pt")
    assert (tokenizer.eos_token_id, inputs.input_ids[0].tolist()) == (ours.end, encode(TEXT[:200]))
    assert torch.allclose(network(**inputs).logits, tuned(inputs.input_ids).logits, atol=1e-5)


def test_a_byte_level_one_gives_back_any_text(tmp_path):
    trained_tokenizer("byte_level").save_pretrained(tmp_path)
    ours, text = open_tokenizer(str(tmp_path)), "".join(map(chr, range(300))) + "∑ 😀\r\n"
    assert ours.decode(ours.encode(text)) == text


def test_what_is_no_tokenizer_is_refused(tmp_path):
    for name in ("notes.model", "notes.json"):
        (tmp_path / name).write_text("Not a tokenizer.")
    for name in ("notes.model", "notes.json", "missing.model", ""):
        with pytest.raises(InputError, match=name or "as a tokenizer"):
            open_tokenizer(str(tmp_path / name))


def test_a_study_trains_with_it(study):
    theirs = trained_tokenizer("byte_level")
    theirs.save_pretrained(study.root / "my tokenizer")
    study.set({"tokenizer": "my tokenizer"})
    assert "tokenizer" in study.repro_forked("probe_a@full-0")
    model = lpcsm.load(study.root / "data/models/a/full-0.safetensors")
    assert (model.end, model.tokenizer.encode(TEXT)) == (theirs.eos_token_id, theirs.encode(TEXT))
    tokens = np.fromfile(study.root / "data/tokens/general/train.bin", "<u4")
    about = study.read_json("data/tokens/general/about.json")
    assert (tokens == model.end).sum() == about["train_documents"]
