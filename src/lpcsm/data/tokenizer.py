"""What every tokenizer offers, whichever library made it."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

END = 1  # The end token of the tokenizers that we train.
PASSAGE_CHARACTERS = 8192
# A passage ends where a word does, as no token spans that place; failing that, anywhere.
PASSAGE = re.compile(r".*\S(?= )|.*\S(?=\n)|.+", re.DOTALL)


class Tokenizer(ABC):
    stored: bytes  # As a checkpoint holds it.
    end: int  # The token after every document. No text encodes to it.
    pieces: list[str]  # Each token, as its library spells it.

    def __len__(self) -> int:
        return len(self.pieces)

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """A whole text, with no special token."""

    @abstractmethod
    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for each text, on all cores."""

    @abstractmethod
    def _bytes_of(self, token: int) -> bytes:
        """What a token adds to a text that has begun. A special one adds nothing."""

    def encode_within(self, text: str) -> list[int]:
        """A text that follows another, and so gets no space put before it."""
        for anchor in "0a." if self._adds_space else "":
            before, together = self.encode(anchor), self.encode(anchor + text)
            if together[: len(before)] == before:
                return together[len(before) :]
        return self.encode(text)

    def encode_stream(self, lines: Iterable[str]) -> Iterator[int]:
        """`encode` for the lines of one text, a little at a time."""
        for index, passage in enumerate(_passages(lines)):
            yield from self.encode_within(passage) if index else self.encode(passage)

    def decode_stream(self, ids: Iterable[int]) -> Iterator[str]:
        """The text that each token completes: a character may take several."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        yield from (decoder.decode(self.token_bytes[token]) for token in ids)
        yield decoder.decode(b"", final=True)

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.decode_stream(ids)).removeprefix(" " * self._adds_space)

    @cached_property
    def token_bytes(self) -> list[bytes]:
        return [self._bytes_of(token) for token in range(len(self))]

    @cached_property
    def byte_lengths(self) -> NDArray[np.int64]:
        return np.array([len(piece) for piece in self.token_bytes])

    @cached_property
    def _adds_space(self) -> bool:
        """Many tokenizers spell a text's first word as they would any other, after a space."""
        return b"".join(map(self._bytes_of, self.encode("a"))).startswith(b" ")


def _passages(lines: Iterable[str]) -> Iterator[str]:
    text = ""
    for line in lines:
        text, start = text + line, 0
        while len(text) - start > PASSAGE_CHARACTERS:
            passage = PASSAGE.match(text, start, start + PASSAGE_CHARACTERS)
            assert passage is not None
            yield passage[0]
            start = passage.end()
        text = text[start:]
    yield text
