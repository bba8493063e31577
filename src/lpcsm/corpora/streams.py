"""Open a file as bytes or as lines of text, wherever it is and however it is compressed."""

import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from fsspec.compression import compr

from lpcsm.corpora import hub
from lpcsm.corpora.formats import File
from lpcsm.errors import InputError

MAX_DOCUMENT_CHARACTERS = 64_000_000
UNDECODED = re.compile(
    "[\udc80-\udcff]"
)  # What `surrogateescape` makes of a byte that is not UTF-8.
WIDE = re.compile("(?:[^\0]\0){2}|(?:\0[^\0]){2}")  # How UTF-16 with no byte-order mark begins.


@contextmanager
def reading(file: File) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Decompressors, Arrow and the Hub's client share no base class.
        raise InputError(f"cannot read {file}: {hub.explain(error)}") from None


@contextmanager
def open_bytes(file: File) -> Iterator[IO[bytes]]:
    with reading(file), ExitStack() as stack:
        stream: IO[bytes]
        if file.is_local:
            stream = stack.enter_context(Path(file.location).open("rb"))
        else:
            stream = stack.enter_context(hub.open_file(file.location))
        if file.member:
            stream = stack.enter_context(stack.enter_context(ZipFile(stream)).open(file.member))
        yield (
            stack.enter_context(compr[file.compression](stream, mode="rb"))
            if file.compression
            else stream
        )


def is_text(file: File) -> bool:
    """For a file whose name does not say. As for git, a NUL near its start means that it is not."""
    with open_bytes(file) as stream:
        return b"\0" not in stream.read(8000)


def stream_lines(file: File, at_most: int | None = None) -> Generator[tuple[int, str], None, None]:
    """Each line with its number. With `at_most`, a longer one comes in pieces of that size."""
    # Bytes that are not UTF-8 are let through until their line is known.
    with open_bytes(file) as stream, TextIOWrapper(stream, "utf-8-sig", "surrogateescape") as text:
        number = 1
        while line := text.readline(at_most or MAX_DOCUMENT_CHARACTERS + 1):
            require_small(len(line), file, number)
            if (not line.isascii() and UNDECODED.search(line)) or (
                number == 1 and WIDE.match(line)
            ):
                raise InputError(f"{file}, line {number}: not UTF-8 text; save it as UTF-8")
            yield number, line
            number += line.endswith("\n")


def require_small(characters: int, file: File, number: int, unit: str = "line") -> None:
    if characters > MAX_DOCUMENT_CHARACTERS:
        raise InputError(
            f"{file}, {unit} {number}: a document of over {MAX_DOCUMENT_CHARACTERS:,} characters; "
            "cut it up, or for a text file set `text_unit` to paragraph or line"
        )
