"""Learn the tokenizer's vocabulary from training text."""

import io
import re
from collections.abc import Iterable, Iterator

from sentencepiece import SentencePieceTrainer

from lpcsm.data.tokenizer import END, Tokenizer
from lpcsm.errors import InputError

# sentencepiece silently skips a text of over 4,192 bytes; 1,000 characters are at most 4,000.
PASSAGE = re.compile(r".{1,1000}(?=\s|\Z)|.{1,1000}", re.DOTALL)


def sample_passages(documents: Iterable[str], share: float) -> Iterator[str]:
    """Cut documents into passages, and keep `share` of them, evenly spread."""
    credit = 0.0
    for document in documents:
        for passage in PASSAGE.findall(document):
            credit += share
            if credit >= 1:
                credit -= 1
                yield passage


def train_tokenizer(passages: Iterable[str], vocabulary: int) -> Tokenizer:
    proto = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(passages),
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
            f"tokenizer.vocabulary: {vocabulary} tokens do not suit this text. {reason}"
        ) from None
    return Tokenizer(proto.getvalue())
