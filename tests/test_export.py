"""Exported models, through real transformers and lm-evaluation-harness."""

import json
import os
import subprocess
import sys

import pytest
import torch
from samples import VARIANTS, prose, speaking_model
from torch.testing import assert_close
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    Trainer,
    TrainingArguments,
    pipeline,
)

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
GENERATING = (
    TASK.partition("output_type")[0]
    + """
output_type: generate_until
doc_to_text: text
doc_to_target: text
generation_kwargs: {until: [never], max_gen_toks: 12, do_sample: false}
metric_list: [{metric: exact_match}]
"""
)


def exported(model, tmp_path):
    checkpoint.save(model, tmp_path / "model")
    main(["export", str(tmp_path / "model"), str(tmp_path / "exported")])
    return [
        auto.from_pretrained(tmp_path / "exported", trust_remote_code=True)
        for auto in (AutoModelForCausalLM, AutoTokenizer)
    ]


@pytest.mark.parametrize(
    "variant", ["full", "associative", "sparse", "transformer", "fixed", "cms"]
)
def test_the_same_tokens_logits_and_greedy_text(tokenizer, tmp_path, variant):
    model = speaking_model(tokenizer, VARIANTS[variant])
    theirs, their_tokenizer = exported(model, tmp_path)
    text = " x² </s> <unk> ▁\n\n  We , the"
    inputs = their_tokenizer(text, return_tensors="pt")
    assert inputs.input_ids[0].tolist() == tokenizer.encode(text)
    assert their_tokenizer.decode(inputs.input_ids[0]) == text
    assert their_tokenizer.decode(their_tokenizer.eos_token_id) == their_tokenizer.eos_token
    assert torch.equal(theirs(**inputs).logits, model(inputs.input_ids).logits)
    tokens = theirs.generate(**inputs, max_new_tokens=20, do_sample=False)[0]
    ours = "".join(lpcsm.generate(model, text, max_tokens=20, temperature=0))
    assert their_tokenizer.decode(tokens, skip_special_tokens=True) == text + ours
    beams = theirs.generate(**inputs, max_new_tokens=3, min_new_tokens=3, num_beams=2)
    assert beams.shape[1] == inputs.input_ids.shape[1] + 3


TEXTS = ["We", "We the people of the United States", "In order to form", "In union to form"]


@pytest.mark.parametrize("variant", ["full", "associative", "sparse", "transformer"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_every_row_of_a_padded_batch_equals_its_solo_run(tokenizer, tmp_path, variant, side):
    model, tokenize = exported(speaking_model(tokenizer, VARIANTS[variant]), tmp_path)
    batch = tokenize(TEXTS, padding=True, padding_side=side, return_tensors="pt")
    alone, real = [tokenize(text, return_tensors="pt") for text in TEXTS], batch.attention_mask == 1
    solo = [model(**one, labels=one.input_ids) for one in alone]
    for use_cache in (True, False):
        output = model(**batch, labels=batch.input_ids, use_cache=use_cache)
        assert_close(output.logits[real], torch.cat([each.logits[0] for each in solo]))
        targets = real.sum(1) - 1
        total = sum(count * each.loss for count, each in zip(targets, solo, strict=True) if count)
        assert_close(output.loss, total / targets.sum())
    for how in ({}, {"use_cache": False}, {"num_beams": 2}):
        how |= {"max_new_tokens": 7, "min_new_tokens": 7, "do_sample": False}
        tails = [model.generate(**one, **how)[0, -7:].tolist() for one in alone]
        assert model.generate(**batch, **how)[:, -7:].tolist() == tails


def test_a_pipeline_generates_in_batches(tokenizer, tmp_path):
    model, tokenize = exported(speaking_model(tokenizer), tmp_path)
    write = pipeline(
        "text-generation", model, tokenizer=tokenize, max_new_tokens=5, do_sample=False
    )
    assert write(TEXTS, batch_size=4) == write(TEXTS, batch_size=1)


@pytest.mark.parametrize("name", ["cache", "past_key_values"])
def test_the_cache_carries_the_context(tokenizer, tmp_path, name):
    model, _ = exported(speaking_model(tokenizer), tmp_path)
    tokens = torch.randint(2, 400, (2, 19))
    cache = model(tokens[:, :7]).cache
    assert_close(model(tokens[:, 7:11], **{name: cache}).logits, model(tokens).logits[:, 7:11])
    assert cache.get_seq_length() == 11
    whole = model.generate(tokens, max_new_tokens=5)
    assert torch.equal(model.generate(tokens, max_new_tokens=5, **{name: cache}), whole)


def test_embeddings_and_hidden_states_follow_the_conventions(tokenizer, tmp_path):
    model, _ = exported(speaking_model(tokenizer), tmp_path)
    tokens = torch.randint(2, 400, (2, 9))
    output, embedded = (
        model(tokens, output_hidden_states=True),
        model.get_input_embeddings()(tokens),
    )
    shapes = [(2, 9, model.config.hidden_size)] * (model.config.num_hidden_layers + 1)
    assert [x.shape for x in output.hidden_states] == shapes
    assert_close(output.hidden_states[0], embedded)
    assert_close(model.get_output_embeddings()(output.hidden_states[-1]), output.logits)
    assert_close(model(inputs_embeds=embedded, return_dict=False)[0], output.logits)
    assert_close(model(tokens, logits_to_keep=2).logits, output.logits[:, -2:])
    written = model.generate(inputs_embeds=embedded, max_new_tokens=4)
    assert torch.equal(written, model.generate(tokens, max_new_tokens=4)[:, 9:])
    model.resize_token_embeddings(404, mean_resizing=False)
    assert_close(model(tokens).logits[..., :400], output.logits)


@pytest.mark.parametrize(
    "arguments",
    [
        {"token_type_ids": torch.zeros(1, 4)},
        {"output_attentions": True},
        {"position_ids": torch.tensor([[0, 1, 0, 1]])},
        {"attention_mask": torch.ones(1, 1, 4, 4)},
        {"cache": DynamicCache()},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_what_is_not_honoured_is_refused_by_name(tokenizer, tmp_path, arguments):
    model, _ = exported(speaking_model(tokenizer), tmp_path)
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        model(torch.tensor([[5, 6, 7, 8]]), **arguments)


@pytest.mark.parametrize(
    "variant", ["full", "associative", "sparse", "transformer", "fixed", "cms"]
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_scores_as_float32_does(tokenizer, tmp_path, variant, dtype):
    exact, _ = exported(speaking_model(tokenizer, VARIANTS[variant]), tmp_path)
    half = AutoModelForCausalLM.from_pretrained(
        tmp_path / "exported", trust_remote_code=True, dtype=dtype
    )
    tokens = torch.randint(2, 400, (1, 700))
    loss = half(tokens, labels=tokens).loss
    assert_close(loss, exact(tokens, labels=tokens).loss, atol=0.01, rtol=0)
    loss.backward()
    assert half.generate(tokens, min_new_tokens=4, max_new_tokens=4).shape == (1, 704)


def test_gradient_accumulation_under_trainer_changes_nothing(tokenizer, tmp_path):
    exported(speaking_model(tokenizer), tmp_path)
    # Rows with unequal numbers of targets, where a mean of means would be wrong too.
    rows = [
        {"input_ids": row, "labels": [-100] * n + row[n:]}
        for n, row in enumerate(torch.randint(2, 400, (8, 12)).tolist())
    ]
    logged = []
    for parts in (1, 4):
        options = TrainingArguments(
            tmp_path / "out",
            per_device_train_batch_size=8 // parts,
            gradient_accumulation_steps=parts,
            max_steps=1,
            logging_steps=1,
            report_to=[],
            use_cpu=True,
        )
        model = AutoModelForCausalLM.from_pretrained(tmp_path / "exported", trust_remote_code=True)
        (trainer := Trainer(model, options, train_dataset=rows)).train()
        first = trainer.state.log_history[0]
        logged.append([first["loss"], first["grad_norm"], trainer.evaluate(rows)["eval_loss"]])
    assert logged[0] == pytest.approx(logged[1], rel=1e-4)


def test_a_used_folder_is_refused(tokenizer, tmp_path):
    exported(model := speaking_model(tokenizer), tmp_path)
    with pytest.raises(SystemExit, match="not an empty folder"):
        exported(model, tmp_path)


# One process serves every batch size, as importing the harness takes longer than running it.
HARNESS = """
import runpy, sys
options = (
    "--model hf --model_args pretrained=exported,trust_remote_code=True --device cpu "
    "--log_samples --tasks own.yaml"
)
for size in sys.argv[1:]:
    sys.argv[1:] = [*options.split(), "--batch_size", size, "--output_path", size]
    runpy.run_module("lm_eval", run_name="__main__")
"""


def run_harness(model, texts, task, batch_sizes, folder):
    exported(model, folder)
    (folder / "texts.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    (folder / "own.yaml").write_text(task)
    environment = os.environ | {"HF_HOME": str(folder / "hf"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", HARNESS, *map(str, batch_sizes)]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return [folder / str(size) for size in batch_sizes]


def test_the_harness_generates_the_same_at_any_batch_size(tokenizer, tmp_path):
    model = speaking_model(tokenizer, VARIANTS["associative"])
    texts, said = [text[: 20 + 7 * n] for n, text in enumerate(prose()[:10])], []
    for output in run_harness(model, texts, GENERATING, [1, 8], tmp_path):
        (samples,) = output.glob("**/samples*")
        said.append([json.loads(line)["resps"][0][0] for line in samples.read_bytes().splitlines()])
    assert said[0] == said[1]
    assert len(set(said[0])) > 2  # The prompt matters.
    assert said[0][0] == "".join(lpcsm.generate(model, texts[0], max_tokens=12, temperature=0))


def test_the_harness_agrees_on_bits_per_byte(finished, tmp_path):
    model, texts = lpcsm.load(finished.root / "data/models/c/full-0.safetensors"), prose()[:5]
    (scores,) = run_harness(model, texts, TASK, [2], tmp_path)[0].glob("**/results*.json")
    theirs = json.loads(scores.read_text())["results"]["own"]["bits_per_byte,none"]
    assert theirs == pytest.approx(lpcsm.evaluate(model, texts).bits_per_byte, rel=1e-4)
