"""Measure one model at one length, in a process that does nothing else."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any, cast

import numpy as np
import torch

from lpcsm.benchmark.flops import forward_flops
from lpcsm.config.study import Study
from lpcsm.data.batches import Batch
from lpcsm.evaluation.held_out import measure
from lpcsm.layout import BASE
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.sizing import match_size
from lpcsm.model.state import State
from lpcsm.training.device import autocast, choose_device, describe, explain_memory, in_pieces
from lpcsm.training.graph import EAGER_STEPS
from lpcsm.training.step import Step

GPT2 = "gpt2"
MIN_CALLS, DECODED_TOKENS = 3, 32


@dataclass(frozen=True)
class Case:
    study: Study
    model: str
    length: int
    batch_tokens: int
    sequences: int  # Decoded together.
    seconds: float  # Of timed training steps.


def measure_rates(case: Case) -> tuple[float, float]:
    """Tokens a second in training, and in scoring."""
    device = choose_device(case.study.runtime)
    with explain_memory():
        model = _build(case).to(device)
        rows = np.tile(_batch(case).tokens, (2, 1))
        scoring = min(_time(lambda: measure(model, rows), device, 2))
        return _train(case, model)[0], rows[:, 1:].size / scoring


def measure_training(case: Case) -> dict[str, Any]:
    study, device = case.study, choose_device(case.study.runtime)
    idle = _peak_bytes(device)
    with explain_memory():
        model = _build(case).to(device)
        rate, compile_seconds = _train(case, model)
        memory = _peak_bytes(device) - idle
    flops = 3 * forward_flops(model.config, study.tokenizer.vocabulary, case.length)
    return {
        "parameters": count_parameters(model),
        "device": describe(device),
        "optimizer": "adamw" if case.model == GPT2 else study.optimizer.matrices,
        "train_tokens_per_second": rate,
        "peak_megabytes": memory / 1e6,
        "utilisation": rate * flops / _peak_flops(device),
        "compile_seconds": compile_seconds,
    }


@torch.inference_mode()
def measure_generation(case: Case) -> dict[str, Any]:
    device = choose_device(case.study.runtime)
    prompt = torch.randint(case.study.tokenizer.vocabulary, (1, case.length), device=device)
    state: Any = None
    rows = prompt.new_zeros(case.sequences)
    tokens = prompt[rows, -1:]

    def prefill() -> None:
        nonlocal state
        state = None
        for piece in in_pieces(prompt) if model.config.window else [prompt]:
            state = model(piece, state).state

    def decode() -> None:
        nonlocal state, tokens
        output = model(tokens, state)
        state, tokens = output.state, output.logits.argmax(-1)

    with explain_memory(), autocast(device):
        model = _build(case).to(device)
        prefill_seconds = min(_time(prefill, device, 2))
        if isinstance(state, State):
            size, state = state.nbytes, state.select(rows)
        else:
            size = sum(layer.keys.nbytes + layer.values.nbytes for layer in state.layers)
            state.batch_select_indices(rows)
        decode_seconds = median(_time(decode, device, DECODED_TOKENS))
    return {
        "prefill_tokens_per_second": case.length / prefill_seconds,
        "decode_tokens_per_second": case.sequences / decode_seconds,
        "state_megabytes": size / 1e6,
    }


def _batch(case: Case) -> Batch:
    rows, vocabulary = max(1, case.batch_tokens // case.length), case.study.tokenizer.vocabulary
    tokens = np.random.default_rng(0).integers(vocabulary, size=(rows, case.length + 1))
    return Batch(tokens, np.ones((rows, case.length), np.float32))


def _train(case: Case, model: LanguageModel) -> tuple[float, float]:
    """Tokens a second, and the seconds that the first steps took over the usual."""
    study, batch = case.study, _batch(case)
    step = Step(model, study.optimizer, study.loss, study.runtime, batch.weights.size)
    # Compiling, and capturing the graph, happen in the first steps.
    warm_ups = EAGER_STEPS + 1 if model.device.type == "cuda" else 1
    first = _time(lambda: step(batch, 1e-4), model.device, warm_ups)
    usual = median(_time(lambda: step(batch, 1e-4), model.device, MIN_CALLS, case.seconds))
    return batch.weights.size / usual, max(0.0, sum(first) - warm_ups * usual)


def _build(case: Case) -> LanguageModel:
    study, vocabulary = case.study, case.study.tokenizer.vocabulary
    name = "transformer" if case.model == GPT2 else case.model
    config = match_size(study.variant(name), study.variant(BASE))
    torch.manual_seed(0)
    if case.model != GPT2:
        return LanguageModel(config, vocabulary)
    from lpcsm.benchmark.gpt2 import Gpt2  # Imported late: transformers is optional.

    return cast(LanguageModel, Gpt2(config, vocabulary, case.length + DECODED_TOKENS))


def _time(
    work: Callable[[], object], device: torch.device, calls: int, seconds: float = 0
) -> list[float]:
    """The time of each of at least `calls` calls, over at least `seconds`."""
    times: list[float] = []
    while len(times) < calls or sum(times) < seconds:
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return times


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _peak_flops(device: torch.device) -> float:
    """What this device reaches on one large matrix product."""
    size = 8192 if device.type == "cuda" else 1024
    with autocast(device):
        matrix = torch.randn(size, size, device=device)
        matrix = matrix.to((matrix @ matrix).dtype)
    return 2 * size**3 / min(_time(lambda: matrix @ matrix, device, 5))
