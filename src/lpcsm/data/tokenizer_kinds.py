"""The two libraries that a tokenizer may come from."""

import json
import re
from collections.abc import Sequence

from sentencepiece import SentencePieceProcessor

from lpcsm.data.text import encodable
from lpcsm.data.tokenizer import Tokenizer

SPACE_MARK = "\u2581"  # sentencepiece's own spelling of a space, which texts may hold as well.
BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
# Byte-level BPE spells a visible byte as itself, and the others as the characters from 256 on.
VISIBLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
BYTE_OF = {chr(byte): byte for byte in VISIBLE} | {
    chr(256 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*VISIBLE}))
}


def read_tokenizer(stored: bytes) -> Tokenizer:
    return HuggingFaceTokenizer(stored) if stored.startswith(b"{") else SentencePiece(stored)


class SentencePiece(Tokenizer):
    """It is stored as its model file. A model that has no end token gets one after its last."""

    def __init__(self, stored: bytes) -> None:
        self.stored, self._processor = stored, SentencePieceProcessor(model_proto=stored)
        self.pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        self.end = self._processor.eos_id()
        if self.end < 0:
            self.end, self.pieces = len(self.pieces), [*self.pieces, "<|end|>"]
        # A model that gives back text exactly, as ours do, spells the mark itself in bytes.
        self._space_mark: list[int] = []
        mark = [self._processor.piece_to_id(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]
        if self._processor.is_byte(mark[0]) and not self._adds_space:
            self._space_mark = mark

    def encode(self, text: str) -> list[int]:
        first, *rest = encodable(text).split(SPACE_MARK, -1 if self._space_mark else 0)
        ids: list[int] = self._processor.encode(first)
        for part in rest:
            ids += self._space_mark + self._processor.encode(part)
        return ids

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = zip(texts, self._processor.encode(list(map(encodable, texts))), strict=True)
        return [self.encode(text) if SPACE_MARK in text else ids for text, ids in encoded]

    def _bytes_of(self, token: int) -> bytes:
        processor = self._processor
        if token == self.end or processor.is_control(token) or processor.is_unknown(token):
            return b""
        if processor.is_byte(token):
            return bytes.fromhex(self.pieces[token][3:5])
        return self.pieces[token].replace(SPACE_MARK, " ").encode()


class HuggingFaceTokenizer(Tokenizer):
    """It is stored as JSON: its end token, and what a `tokenizer.json` holds."""

    def __init__(self, stored: bytes) -> None:
        import tokenizers  # Imported late: most models do without.

        parts = json.loads(stored)
        self.stored, self.end = stored, parts["end"]
        self.backend = tokenizers.Tokenizer.from_str(json.dumps(parts["tokenizer"]))
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True  # Text that spells a special token is text.
        by_id = {token: piece for piece, token in self.backend.get_vocab().items()}
        self.pieces = [by_id.get(token, "") for token in range(1 + max(by_id))]
        self._added = self.backend.get_added_tokens_decoder()
        self._is_byte_level = '"ByteLevel"' in json.dumps(parts["tokenizer"]["decoder"])
        self._anchor = self.encode("a")

    @classmethod
    def of(cls, tokenizer_json: str, end: int) -> "HuggingFaceTokenizer":
        parts = {"end": end, "tokenizer": json.loads(tokenizer_json)}
        return cls(json.dumps(parts, separators=(",", ":")).encode())

    def encode(self, text: str) -> list[int]:
        return self.backend.encode(encodable(text), add_special_tokens=False).ids

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self.backend.encode_batch_fast(
            list(map(encodable, texts)), add_special_tokens=False
        )
        return [encoding.ids for encoding in encodings]

    def _bytes_of(self, token: int) -> bytes:
        piece = self.pieces[token]
        if byte := not self._is_byte_level and BYTE_PIECE.fullmatch(piece):
            return bytes.fromhex(byte[1])
        if added := self._added.get(token):
            return b"" if added.special else piece.encode()
        if self._is_byte_level:
            return bytes(BYTE_OF[character] for character in piece if character in BYTE_OF)
        # A decoder treats a text's first token apart, so this one is put after another.
        before, after = (self.backend.decode([*self._anchor, *last]) for last in ([], [token]))
        return after.removeprefix(before).encode()
