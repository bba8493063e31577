"""A model's loss on any text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tqdm import tqdm

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.base import validate
from lpcsm.data.text import normalise
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.errors import InputError
from lpcsm.evaluation.documents import score_documents
from lpcsm.inference.precision import inference_paths
from lpcsm.model.language_model import LanguageModel

FIRST_PERIOD, PERIOD_RATIO = 512, 4  # Shorter periods gain more, and take longer.

Text = str | Iterable[str]
"""A document, whole or as its lines."""


class Score(NamedTuple):
    loss: float  # Nats a token.
    bits_per_byte: float
    documents: int
    tokens: int
    bytes: int


def encode_documents(
    tokenizer: Tokenizer, documents: str | Iterable[Text]
) -> Iterator[Iterator[int]]:
    for text in [documents] if isinstance(documents, str) else documents:
        yield tokenizer.encode_stream(map(normalise, [text] if isinstance(text, str) else text))


def evaluate(
    model: LanguageModel,
    documents: str | Iterable[Text],
    *,
    adapt: bool = False,
    periods: Sequence[int | None] | None = None,
    rate: float | None = None,
    precision: str = "auto",
) -> Score:
    """Score each document from an empty state. With `adapt`, CMS levels learn as it is read.

    Unless a `rate` is given, each document then finds its own, which may be not to adapt.
    """
    adaptation = None
    if adapt:
        usual = [FIRST_PERIOD * PERIOD_RATIO**i for i in range(len(model.config.cms_periods))]
        settings = {"periods": periods or usual} | ({} if rate is None else {"rate": rate})
        adaptation = validate(Adaptation, settings)
    elif periods or rate is not None:
        raise InputError("periods and a rate have no effect unless you also ask to adapt")
    streams = encode_documents(model.tokenizer, documents)
    total, count, size, tokens = 0.0, 0, 0, 0
    progress = tqdm(None, "eval", unit="tok", unit_scale=True, leave=False, disable=None)
    with progress, inference_paths(model, precision, adapt).applied():
        for start, piece, losses in score_documents(model, streams, adaptation, rate is None):
            total, tokens = total + float(losses.sum()), tokens + len(piece)
            count += start == 0 and len(piece) > 0
            size += int(model.tokenizer.byte_lengths[piece].sum())
            progress.update(len(piece))
    if not tokens:
        raise InputError("there is no text to score")
    return Score(total / tokens, total / math.log(2) / size, count, tokens, size)
