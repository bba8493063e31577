"""Continue a text."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from lpcsm.data.tokenizer import END
from lpcsm.errors import InputError
from lpcsm.model.language_model import LanguageModel, Output
from lpcsm.model.state import State
from lpcsm.ops.precision import widen
from lpcsm.training.device import autocast, in_pieces


def generate(
    model: LanguageModel,
    prompt: str = "",
    *,
    max_tokens: int = 200,
    temperature: float = 0.8,
    top_p: float = 0.95,
    seed: int | None = None,
) -> Iterator[str]:
    """The continuation, piece by piece as it is made. A temperature of 0 is greedy."""
    if not 0 <= temperature < math.inf:
        raise InputError(f"temperature must be 0 or more, not {temperature}")
    if not 0 < top_p <= 1:
        raise InputError(f"top-p must be above 0 and at most 1, not {top_p}")
    generator = torch.Generator(model.device)
    generator.manual_seed(generator.seed() if seed is None else seed % 2**64)

    def tokens() -> Iterator[int]:
        unread = torch.tensor([model.tokenizer.encode(prompt) or [END]], device=model.device)
        state = State()
        for _ in range(max_tokens):
            with torch.inference_mode(), autocast(model.device):
                for piece in in_pieces(unread):
                    state = (output := model(piece, state)).state
                unread = _choose(next_logits(output), temperature, top_p, generator)
            if (token := int(unread)) == END:
                return
            yield token

    return filter(None, model.tokenizer.decode_stream(tokens()))


def next_logits(output: Output) -> Tensor:
    """[batch, vocabulary]. Where the stop head finds an end likelier than not, it is certain."""
    logits = widen(F.linear(output.hidden[:, -1], output.embedding))
    if output.stop_logits is None:
        return logits
    is_text = torch.arange(logits.shape[1], device=logits.device) != END
    return logits.masked_fill((output.stop_logits[:, -1:] > 0) & is_text, -math.inf)


def _choose(logits: Tensor, temperature: float, top_p: float, generator: torch.Generator) -> Tensor:
    if temperature == 0:
        return logits.argmax(-1, keepdim=True)
    scaled = (logits - logits.max()).double() / temperature
    chances, order = scaled.softmax(-1).sort(descending=True)
    chances[chances.cumsum(-1) - chances >= top_p] = 0
    return order.gather(1, torch.multinomial(chances, 1, generator=generator))
