"""Measure one model at one length, in a process that does nothing else."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, TypeVar, cast

import numpy as np
import torch

from lpcsm.config.study import Study
from lpcsm.data.batches import PAST_ROWS, Batch
from lpcsm.evaluation.self_check import scoring_paths
from lpcsm.hf.named_tokenizer import vocabulary_of
from lpcsm.inference.decoding import (
    Decoder,
    GraphedDecoder,
    proven_decoder,
    warm_up_tokens,
    with_bfloat16_matrices,
)
from lpcsm.layout import BASE
from lpcsm.model.language_model import LanguageModel, count_parameters
from lpcsm.model.sizing import forward_flops, match_size
from lpcsm.runtime.choice import wanted_paths
from lpcsm.runtime.cuda_graph import EAGER_CALLS
from lpcsm.runtime.device import choose_device, describe, explain_memory, in_pieces
from lpcsm.runtime.fast_paths import autocast
from lpcsm.training.execution import training_paths
from lpcsm.training.self_check import Trial, proven_in_training
from lpcsm.training.step import Step
from lpcsm.usage import peak_resident_bytes

T = TypeVar("T")

GPT2 = "gpt2"
# Models from `transformers`, each with the variant whose sizes and fast paths it takes.
LIBRARY_MODELS = {GPT2: "transformer", "hf_gated_deltanet": "gated_deltanet", "hf_mamba2": "mamba2"}
MIN_CALLS, DECODED_TOKENS = 3, 64


@dataclass(frozen=True)
class Case:
    study: Study
    model: str
    length: int
    batch_tokens: int
    sequences: int  # Decoded together.
    seconds: float  # Of timed training steps.

    @property
    def variant(self) -> str:
        return LIBRARY_MODELS.get(self.model, self.model)

    @property
    def rows(self) -> int:
        return max(1, self.batch_tokens // self.length)


def in_new_process(measure: Callable[[Case], T], case: Case) -> T:
    """So that the peak memory and the compile time are the measure's own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(measure, case).result()


@explain_memory()
def measure_training(case: Case) -> dict[str, Any]:
    study, device = case.study, choose_device(case.study.runtime)
    idle, began = _peak_bytes(device), time.perf_counter()
    step = build_step(replace(case, model=case.variant), device)
    paths = proven_in_training(trial_of(step, case), training_paths(step, float("inf")))
    if case.model in LIBRARY_MODELS:
        step = build_step(case, device)
    step.use(paths)
    batch = random_batch(case.rows, case.length, vocabulary_of(study.tokenizer))
    if step.model.config.table_choice:
        past = random_batch(case.rows, PAST_ROWS * case.length, vocabulary_of(study.tokenizer))
        batch = batch._replace(past=past.tokens)
    timed(lambda: step(batch, 1e-4), device, warm_ups := 1 + EAGER_CALLS * paths.cuda_graph)
    start_up = time.perf_counter() - began
    seconds = median(timed(lambda: step(batch, 1e-4), device, MIN_CALLS, case.seconds))
    memory, rate = _peak_bytes(device) - idle, batch.weights.size / seconds
    flops = 3 * forward_flops(step.model.config, vocabulary_of(study.tokenizer), case.length)
    with paths.applied():
        peak = _peak_flops(device)
    return {
        "parameters": count_parameters(step.model),
        "device": describe(device),
        "fast_paths": str(paths),
        "optimizer": "adamw" if case.model == GPT2 else study.optimizer.matrices,
        "train_tokens_per_second": rate,
        "peak_megabytes": memory / 1e6,
        "utilisation": rate * flops / peak,
        "compile_seconds": max(0.0, start_up - warm_ups * seconds),
    }


@explain_memory("Lower --sequences or --lengths")
@torch.no_grad()
def measure_generation(case: Case) -> dict[str, Any]:
    runtime, device = case.study.runtime, choose_device(case.study.runtime)
    model = _build(replace(case, model=case.variant)).to(device)
    paths = scoring_paths(model, runtime)
    if case.model == GPT2:
        model = _build(case).to(device, torch.bfloat16 if paths.bfloat16 else torch.float32)
    elif paths.bfloat16:
        model = with_bfloat16_matrices(model)
    prompt = torch.randint(vocabulary_of(case.study.tokenizer), (1, case.length), device=device)
    rows, state = prompt.new_zeros(case.sequences), cast(Any, None)
    tokens = prompt[rows, -1:]

    def prefill() -> None:
        nonlocal state
        state = None
        for piece in in_pieces(prompt) if model.has_bounded_state else [prompt]:
            state = model(piece, state).state

    def decode(kind: type[Decoder]) -> float:
        decoder = kind(model, state)
        timed(lambda: decoder(tokens), device, warm_up_tokens(model) if kind is not Decoder else 1)
        return median(timed(lambda: decoder(tokens).argmax(-1), device, DECODED_TOKENS))

    with torch.inference_mode(), paths.applied(), autocast(device):
        prefill_seconds = min(timed(prefill, device, 2))
        if case.model == GPT2:
            size = sum(layer.keys.nbytes + layer.values.nbytes for layer in state.layers)
            state.batch_select_indices(rows)
        else:
            size, state = state.nbytes, state.select(rows)
        wants_graph = case.model != GPT2 and wanted_paths(runtime, device, 1, 0).cuda_graph
        # A graph masks a cache of fixed size, which rules out FlashAttention. So that this does
        # not hold back full attention, each model gets the faster of the two decoders.
        kinds = {proven_decoder(model, wants_graph), Decoder}
        decode_seconds, graphed = min((decode(kind), kind is GraphedDecoder) for kind in kinds)
    return {
        "prefill_tokens_per_second": case.length / prefill_seconds,
        "decode_tokens_per_second": case.sequences / decode_seconds,
        "decode_paths": str(replace(paths, cuda_graph=graphed)),
        "state_megabytes": size / 1e6,
    }


def random_batch(rows: int, length: int, vocabulary: int) -> Batch:
    """Tokens follow Zipf's law, so that n-grams recur and a table has its usual work."""
    random = np.random.default_rng(length)
    tokens = (vocabulary ** random.random((rows, length + 1))).astype(np.int64) - 1
    return Batch(tokens, np.ones((rows, length), np.float32))


def build_step(case: Case, device: torch.device) -> Step:
    study, model = case.study, _build(case).to(device)
    return Step(model, study.optimizer, study.loss, study.runtime, case.rows * case.length)


def trial_of(step: Step, case: Case) -> Trial:
    return Trial.of(step, min(case.rows, step.micro_batch_rows(case.length)), case.length)


def _build(case: Case) -> LanguageModel:
    study, vocabulary = case.study, vocabulary_of(case.study.tokenizer)
    config = match_size(study.variant(case.variant), study.variant(BASE))
    torch.manual_seed(0)
    if case.model not in LIBRARY_MODELS:
        return LanguageModel(config, vocabulary)
    if case.model != GPT2:
        from lpcsm.benchmark.library_mixers import with_library_mixers

        return with_library_mixers(LanguageModel(config, vocabulary))
    from lpcsm.benchmark.gpt2 import Gpt2  # Imported late: transformers is optional.

    return cast(LanguageModel, Gpt2(config, vocabulary, case.length + 1 + DECODED_TOKENS))


def timed(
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
    return peak_resident_bytes()


def _peak_flops(device: torch.device) -> float:
    """What this device reaches on one large matrix product, in the active precision."""
    size = 8192 if device.type == "cuda" else 1024
    with autocast(device):
        matrix = torch.randn(size, size, device=device)
        matrix = matrix.to((matrix @ matrix).dtype)
    return 2 * size**3 / min(timed(lambda: matrix @ matrix, device, 5))
