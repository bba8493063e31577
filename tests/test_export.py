"""Exported models, through real transformers and lm-evaluation-harness."""

import json
import os
import subprocess
import sys

import pytest
import torch
from samples import VARIANTS, prose, speaking_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import lpcsm
from lpcsm.cli import main
from lpcsm.model import checkpoint

TASK = """
task: own
dataset_path: json
dataset_kwargs: {data_files: {test: texts.jsonl}}
test_split: test
output_type: loglikelihood_rolling
doc_to_text: ""
doc_to_target: text
metric_list: [{metric: bits_per_byte}]
"""


def exported(model, tmp_path):
    checkpoint.save(model, tmp_path / "model")
    main(["export", str(tmp_path / "model"), str(tmp_path / "exported")])
    return [
        auto.from_pretrained(tmp_path / "exported", trust_remote_code=True)
        for auto in (AutoModelForCausalLM, AutoTokenizer)
    ]


@pytest.mark.parametrize("variant", ["full", "associative", "transformer", "fixed", "cms"])
def test_the_same_tokens_logits_and_greedy_text(tokenizer, tmp_path, variant):
    model = speaking_model(tokenizer, VARIANTS[variant])
    theirs, their_tokenizer = exported(model, tmp_path)
    text = " x² </s> <unk> ▁\n\n  We , the"
    inputs = their_tokenizer(text, return_tensors="pt")
    assert inputs.input_ids[0].tolist() == tokenizer.encode(text)
    assert their_tokenizer.decode(inputs.input_ids[0]) == text
    assert torch.equal(theirs(**inputs).logits, model(inputs.input_ids).logits)
    tokens = theirs.generate(**inputs, max_new_tokens=20, do_sample=False)[0]
    ours = "".join(lpcsm.generate(model, text, max_tokens=20, temperature=0))
    assert their_tokenizer.decode(tokens, skip_special_tokens=True) == text + ours
    beams = theirs.generate(**inputs, max_new_tokens=3, min_new_tokens=3, num_beams=2)
    assert beams.shape[1] == inputs.input_ids.shape[1] + 3


def test_padding_that_would_change_the_result_and_a_used_folder_are_refused(tokenizer, tmp_path):
    model = speaking_model(tokenizer)
    theirs, their_tokenizer = exported(model, tmp_path)
    texts = ["We", "We the people of"]
    with pytest.raises(ValueError, match="padding"):
        theirs(**their_tokenizer(texts, padding=True, padding_side="left", return_tensors="pt"))
    with pytest.raises(ValueError, match="padding"):
        theirs.generate(**their_tokenizer(texts, padding=True, return_tensors="pt"))
    with pytest.raises(SystemExit, match="not an empty folder"):
        exported(model, tmp_path)


def test_the_harness_agrees_on_bits_per_byte(finished, tmp_path):
    model, texts = lpcsm.load(finished.root / "data/models/c/full-0.safetensors"), prose()[:5]
    exported(model, tmp_path)
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    (tmp_path / "own.yaml").write_text(TASK)
    arguments = (
        "-m lm_eval --model hf --model_args pretrained=exported,trust_remote_code=True "
        "--tasks own.yaml --device cpu --batch_size 2 --output_path scores"
    )
    environment = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([sys.executable, *arguments.split()], cwd=tmp_path, env=environment, check=True)
    (scores,) = tmp_path.glob("scores/**/results*.json")
    theirs = json.loads(scores.read_text())["results"]["own"]["bits_per_byte,none"]
    assert theirs == pytest.approx(lpcsm.evaluate(model, texts).bits_per_byte, rel=1e-4)
