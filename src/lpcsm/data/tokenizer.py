"""A sentencepiece tokenizer that gives back any text exactly."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

END = 1  # The token after every document. No text encodes to it.
SPACE_MARK = "\u2581"  # sentencepiece's own spelling of a space, which texts may hold as well.


class Tokenizer:
    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._pieces = SentencePieceProcessor(model_proto=proto)
        self._space_mark = [self._pieces.piece_to_id(f"<0x{b:02X}>") for b in SPACE_MARK.encode()]

    @classmethod
    def load(cls, path: Path) -> "Tokenizer":
        return cls(path.read_bytes())

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, text: str) -> list[int]:
        first, *rest = text.split(SPACE_MARK)
        ids: list[int] = self._pieces.encode(first)
        for part in rest:
            ids += self._space_mark + self._pieces.encode(part)
        return ids

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for each text, on all cores."""
        encoded = zip(texts, self._pieces.encode(list(texts)), strict=True)
        return [self.encode(text) if SPACE_MARK in text else ids for text, ids in encoded]

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(self.token_bytes[token] for token in ids).decode(errors="replace")

    @cached_property
    def token_bytes(self) -> list[bytes]:
        return [self._bytes_of(token) for token in range(len(self))]

    @cached_property
    def byte_lengths(self) -> NDArray[np.int64]:
        return np.array([len(piece) for piece in self.token_bytes])

    def _bytes_of(self, token: int) -> bytes:
        piece: str = self._pieces.id_to_piece(token)
        if self._pieces.is_byte(token):
            return bytes.fromhex(piece[3:5])
        if self._pieces.is_control(token) or self._pieces.is_unknown(token):
            return b""
        return piece.replace(SPACE_MARK, " ").encode()
