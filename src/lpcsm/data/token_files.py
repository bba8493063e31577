"""Documents packed into one file of tokens, each followed by the end token."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lpcsm.data.tokenizer import Tokenizer
from lpcsm.files import read_json

Tokens = NDArray[np.integer[Any]]

TOKEN = np.dtype("<u4")
GROUP_CHARACTERS = 2_000_000  # Encoded at once: enough for all threads, and little memory.


def write_tokens(documents: Iterable[str], tokenizer: Tokenizer, path: Path) -> Tokens:
    """Write the file, and return how often each token is in it."""
    counts = np.zeros(len(tokenizer), np.int64)
    with path.open("wb") as file:
        for tokens in encode_documents(documents, tokenizer):
            file.write(tokens.tobytes())
            np.add.at(counts, tokens, 1)
    return counts


def encode_documents(documents: Iterable[str], tokenizer: Tokenizer) -> Iterator[Tokens]:
    for group in _groups(documents):
        yield from (np.array([*ids, tokenizer.end], TOKEN) for ids in tokenizer.encode_many(group))


def _groups(documents: Iterable[str]) -> Iterator[list[str]]:
    group, characters = [], 0
    for document in documents:
        group.append(document)
        characters += len(document)
        if characters >= GROUP_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group


@dataclass(frozen=True)
class TokenizedCorpus:
    train: Tokens
    development: Tokens
    held_out: Tokens
    counts: Tokens  # Of each token in `train`.
    about: dict[str, Any]  # Its name, source and sizes, for the results.

    @classmethod
    def open(cls, folder: Path) -> "TokenizedCorpus":
        return cls(
            train=_mapped(folder / "train.bin"),
            development=_mapped(folder / "development.bin"),
            held_out=_mapped(folder / "held_out.bin"),
            counts=np.load(folder / "counts.npy"),
            about=read_json(folder / "about.json"),
        )


def _mapped(path: Path) -> Tokens:
    """An empty file cannot be mapped, and a study may have no development text."""
    return np.memmap(path, TOKEN, "r") if path.stat().st_size else np.empty(0, TOKEN)
