"""Learn the tokenizer's vocabulary from training text."""

import io
import re
import sys
from collections.abc import Iterable, Iterator

import numpy as np
from sentencepiece import SentencePieceTrainer

from lpcsm.data.tokenizer import END, Tokenizer
from lpcsm.data.tokenizer_kinds import SentencePiece
from lpcsm.errors import InputError

# sentencepiece silently skips a text of over 4,192 bytes; 1,000 characters are at most 4,000.
PASSAGE = re.compile(r".{1,1000}(?=\s|\Z)|.{1,1000}", re.DOTALL)
RESERVED = 259  # Tokens for the 256 bytes, the unknown, the end and the newline.
COVERAGE = 0.9995  # The share of the text whose characters sentencepiece makes tokens of.
ALPHABET_SHARE = 0.8  # Of the other tokens at most, so that some are left for merges.


def sample_passages(documents: Iterable[str], share: float) -> Iterator[str]:
    """Cut documents into passages, and keep `share` of them, evenly spread."""
    credit = 0.0
    for document in documents:
        for passage in PASSAGE.findall(document):
            credit += share
            if credit >= 1:
                credit -= 1
                yield passage


def _without_rare_characters(passages: list[str], vocabulary: int) -> list[str]:
    """Leave to byte fallback the characters that the vocabulary has no room for.

    sentencepiece gives a token to nearly every character, and cannot be set to cover under 98%.
    """
    counts = np.zeros(sys.maxunicode + 1, np.int64)
    for passage in passages:
        np.add.at(counts, np.frombuffer(passage.encode("utf-32-le"), np.uint32), 1)
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    room = int(ALPHABET_SHARE * (vocabulary - RESERVED))
    if counts[commonest[:room]].sum() >= COVERAGE * counts.sum():
        return passages
    breaks = dict.fromkeys(commonest[room:].tolist(), "\n")  # No token spans a newline.
    return [passage.translate(breaks) for passage in passages]


def train_tokenizer(passages: Iterable[str], vocabulary: int) -> Tokenizer:
    proto = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(_without_rare_characters(list(passages), vocabulary)),
            model_writer=proto,
            model_type="bpe",
            vocab_size=vocabulary,
            # The defaults would drop newlines and indentation, and turn x² into x2.
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=False,
            allow_whitespace_only_pieces=True,
            user_defined_symbols=["\n"],
            byte_fallback=True,
            split_digits=True,
            bos_id=-1,
            eos_id=END,
            num_threads=1,  # The count is written into the file.
            minloglevel=2,
        )
    except RuntimeError as error:
        reason = str(error).rpartition("] ")[2]
        raise InputError(
            f"tokenizer.vocabulary: {vocabulary} tokens do not suit this text. {reason} "
            "More text would allow more: see tokenizer.sample_megabytes and data.general.megabytes"
        ) from None
    return SentencePiece(proto.getvalue())
