"""Continue a text."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from lpcsm.data.text import normalise
from lpcsm.errors import InputError
from lpcsm.inference.decoding import (
    next_logits,
    proven_decoder,
    warm_up_tokens,
    with_bfloat16_matrices,
)
from lpcsm.inference.loading import require_ours
from lpcsm.inference.precision import inference_paths
from lpcsm.model.language_model import LanguageModel
from lpcsm.model.state import State
from lpcsm.runtime.device import in_pieces
from lpcsm.runtime.fast_paths import autocast

GRAPH_PAYBACK = 8  # Capturing and checking CUDA graphs takes about so many times their warm-up.


def generate(
    model: LanguageModel,
    prompt: str = "",
    *,
    max_tokens: int = 200,
    temperature: float = 0.8,
    top_p: float = 0.95,
    seed: int | None = None,
    precision: str = "auto",
) -> Iterator[str]:
    """The continuation, piece by piece as it is made. A temperature of 0 is greedy."""
    if not 0 <= temperature < math.inf:
        raise InputError(f"temperature must be 0 or more, not {temperature}")
    if not 0 < top_p <= 1:
        raise InputError(f"top-p must be above 0 and at most 1, not {top_p}")
    require_ours(model, "generate")
    generator = torch.Generator(model.device)
    generator.manual_seed(generator.seed() if seed is None else seed % 2**64)
    paths = inference_paths(model, precision)
    tokenizer, model = model.tokenizer, with_bfloat16_matrices(model) if paths.bfloat16 else model

    def chosen() -> Iterator[int]:
        state = State()
        given = tokenizer.encode(normalise(prompt)) or [model.opener]
        for piece in in_pieces(torch.tensor([given], device=model.device)):
            state = (output := model(piece, state)).state
        repaid = model.embedding.is_cuda and max_tokens > GRAPH_PAYBACK * warm_up_tokens(model)
        decoder = proven_decoder(model, repaid)(model, state)
        logits = next_logits(output, model.end)
        while True:
            yield int(token := _choose(logits, temperature, top_p, generator))
            logits = decoder(token)

    def tokens() -> Iterator[int]:
        stream = chosen()
        for _ in range(max_tokens):
            # Entered for each token, so that none of it holds while the caller has control.
            with torch.inference_mode(), paths.applied(), autocast(model.device):
                token = next(stream)
            if token == model.end:
                return
            yield token

    return filter(None, tokenizer.decode_stream(tokens()))


def _choose(logits: Tensor, temperature: float, top_p: float, generator: torch.Generator) -> Tensor:
    if temperature == 0:
        return logits.argmax(-1, keepdim=True)
    scaled = (logits - logits.max()).double() / temperature
    chances, order = scaled.softmax(-1).sort(descending=True)
    chances[chances.cumsum(-1) - chances >= top_p] = 0
    return order.gather(1, torch.multinomial(chances, 1, generator=generator))
