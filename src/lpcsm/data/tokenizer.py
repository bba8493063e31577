"""A sentencepiece tokenizer that gives back any text exactly."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from lpcsm.data.text import encodable

END = 1  # The token after every document. No text encodes to it.
SPACE_MARK = "\u2581"  # sentencepiece's own spelling of a space, which texts may hold as well.
# Ends where a word does, as no token spans that place; failing that, anywhere.
PASSAGE = re.compile(r".{1,50000}\Z|.{0,50000}[^ \n](?=[ \n])|.{1,50000}", re.DOTALL)


class Tokenizer:
    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._processor = SentencePieceProcessor(model_proto=proto)
        self._space_mark = [
            self._processor.piece_to_id(f"<0x{b:02X}>") for b in SPACE_MARK.encode()
        ]

    @classmethod
    def load(cls, path: Path) -> "Tokenizer":
        return cls(path.read_bytes())

    def __len__(self) -> int:
        return len(self._processor)

    def encode(self, text: str) -> list[int]:
        first, *rest = encodable(text).split(SPACE_MARK)
        ids: list[int] = self._processor.encode(first)
        for part in rest:
            ids += self._space_mark + self._processor.encode(part)
        return ids

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for each text, on all cores."""
        encoded = zip(texts, self._processor.encode(list(map(encodable, texts))), strict=True)
        return [self.encode(text) if SPACE_MARK in text else ids for text, ids in encoded]

    def encode_stream(self, lines: Iterable[str]) -> Iterator[int]:
        """`encode` for the lines of one text, a little at a time."""
        for line in lines:
            for passage in PASSAGE.finditer(line):
                yield from self.encode(passage[0])

    def decode_stream(self, ids: Iterable[int]) -> Iterator[str]:
        """The text that each token completes: a character may take several."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        yield from (decoder.decode(self.token_bytes[token]) for token in ids)
        yield decoder.decode(b"", final=True)

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.decode_stream(ids))

    @cached_property
    def pieces(self) -> list[str]:
        return self._processor.id_to_piece(list(range(len(self))))

    @cached_property
    def token_bytes(self) -> list[bytes]:
        return [self._bytes_of(token) for token in range(len(self))]

    @cached_property
    def byte_lengths(self) -> NDArray[np.int64]:
        return np.array([len(piece) for piece in self.token_bytes])

    def _bytes_of(self, token: int) -> bytes:
        piece = self.pieces[token]
        if self._processor.is_byte(token):
            return bytes.fromhex(piece[3:5])
        if self._processor.is_control(token) or self._processor.is_unknown(token):
            return b""
        return piece.replace(SPACE_MARK, " ").encode()
