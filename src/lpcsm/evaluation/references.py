"""Give a pretrained model, which has a tokenizer of its own, the text that our models get."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from lpcsm.data.batches import spread_rows
from lpcsm.data.token_files import Tokens
from lpcsm.data.tokenizer import Tokenizer


def held_out_passages(tokenizer: Tokenizer, text: Tokens, length: int, budget: int) -> list[str]:
    """What our models predict in their held-out rows, cut where a document ends."""
    rows = spread_rows(text, length, budget)[:, 1:]
    parts = (part for row in rows for part in np.split(row, np.flatnonzero(row == tokenizer.end)))
    # A row may begin or end within a character.
    return [b"".join(tokenizer.token_bytes[t] for t in p).decode(errors="ignore") for p in parts]


def long_openings(
    tokenizer: Tokenizer, documents: Iterable[str], length: int, count: int
) -> list[Tokens]:
    """The first `length` tokens of up to `count` documents that have so many."""
    streams = (tokenizer.encode_stream([text]) for text in documents)
    openings = (np.fromiter(islice(stream, length), np.int64) for stream in streams)
    return list(islice((tokens for tokens in openings if len(tokens) == length), count))
