"""The delayed-identifier probe, with any text as its filler."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np

from lpcsm.config.base import validate
from lpcsm.config.probe import ProbeConfig
from lpcsm.errors import InputError
from lpcsm.inference.precision import inference_paths
from lpcsm.inference.scoring import Text, lines_of
from lpcsm.model.predictor import Predictor
from lpcsm.recall.probe import Row, run_probe

MIN_FILLER_TOKENS = 1_000_000  # Read, if there are so many; shorter text is repeated.
MAX_USUAL_LENGTH = 8192  # Pretrained models state lengths that would take days to probe.


def probe(
    model: Predictor,
    filler: str | Iterable[Text],
    *,
    gaps: Sequence[int] | None = None,
    identifiers: Sequence[int] = (1,),
    conditions: Sequence[str] = (),
    prompts: int = 200,
    share: int = 1,
    seed: int = 0,
    precision: str = "auto",
) -> list[Row]:
    """Rows as in probe.csv. By default, gaps run from 1/8 to 4 times the trained length."""
    usual = min(max(model.trained_length, 8), MAX_USUAL_LENGTH)
    gaps = gaps or [usual * eighths // 8 for eighths in (1, 4, 8, 32)]
    asked = {"gaps": gaps, "identifiers": identifiers, "conditions": conditions}
    config = validate(ProbeConfig, asked | {"prompts": prompts, "share": share, "seed": seed})
    return run_on_filler(model, filler, config, precision)


def run_on_filler(
    model: Predictor, filler: str | Iterable[Text], config: ProbeConfig, precision: str
) -> list[Row]:
    tokens = chain.from_iterable(map(model.tokenizer.encode_stream, lines_of(filler)))
    wanted = max(MIN_FILLER_TOKENS, 2 * max(config.gaps))
    text = np.fromiter(islice(tokens, wanted), np.int64)
    if not len(text):
        raise InputError("the filler holds no text")
    with inference_paths(model, precision).applied():
        return run_probe(model, text, config)
