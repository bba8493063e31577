"""A model's loss on any text."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tqdm import tqdm

from lpcsm.config.adaptation import Adaptation
from lpcsm.config.base import validate
from lpcsm.data.text import normalise
from lpcsm.errors import InputError
from lpcsm.evaluation.documents import score_documents
from lpcsm.inference.precision import inference_paths
from lpcsm.model.predictor import Predictor

FIRST_PERIOD, PERIOD_RATIO = 512, 4  # Shorter periods gain more, and take longer.

Text = str | Iterable[str]
"""A document, whole or as its lines."""


class Score(NamedTuple):
    loss: float  # Nats a token.
    bits_per_byte: float
    documents: int
    tokens: int
    bytes: int


def lines_of(documents: str | Iterable[Text]) -> Iterator[Iterator[str]]:
    for text in [documents] if isinstance(documents, str) else documents:
        yield map(normalise, [text] if isinstance(text, str) else text)


def evaluate(
    model: Predictor,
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
        usual = [FIRST_PERIOD * PERIOD_RATIO**i for i in range(model.level_count)]
        settings = {"periods": periods or usual} | ({} if rate is None else {"rate": rate})
        adaptation = validate(Adaptation, settings)
    elif periods or rate is not None:
        raise InputError("periods and a rate have no effect unless you also ask to adapt")
    total, count, size, tokens = 0.0, 0, 0, 0

    def counted(line: str) -> str:
        """Bytes are the text's own, which some tokenizers do not give back."""
        nonlocal size
        size += len(line.encode())
        return line

    streams = (model.tokenizer.encode_stream(map(counted, each)) for each in lines_of(documents))
    progress = tqdm(None, "eval", unit="tok", unit_scale=True, leave=False, disable=None)
    with progress, inference_paths(model, precision, adapt).applied():
        for start, piece, losses in score_documents(model, streams, adaptation, rate is None):
            total, tokens = total + float(losses.sum()), tokens + len(piece)
            count += start == 0 and len(piece) > 0
            progress.update(len(piece))
    if not tokens:
        raise InputError("there is no text to score")
    return Score(total / tokens, total / math.log(2) / size, count, tokens, size)
