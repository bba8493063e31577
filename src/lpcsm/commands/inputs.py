"""The checkpoint and the text that a command is pointed at."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lpcsm.commands.root import find_study
from lpcsm.config.base import validate
from lpcsm.config.data import CORPORA, Corpus
from lpcsm.config.runtime import Runtime
from lpcsm.corpora.docstrings import sympy_docstrings
from lpcsm.corpora.formats import File
from lpcsm.corpora.readers import stream_documents
from lpcsm.corpora.sources import list_source
from lpcsm.corpora.streams import MAX_DOCUMENT_CHARACTERS, UNDECODED, stream_lines
from lpcsm.data.documents import read_documents
from lpcsm.errors import InputError
from lpcsm.inference.loading import load
from lpcsm.layout import corpus_folder
from lpcsm.runtime.cores import usable_cores
from lpcsm.runtime.device import choose_device


def open_model(checkpoint: str, device: str, threads: int | None) -> Any:
    runtime = validate(Runtime, {"device": device, "threads": threads or usable_cores()})
    return load(checkpoint, choose_device(runtime))


def open_documents(
    source: str, text_field: str = "text", text_unit: str = "file"
) -> Iterator[str | Iterable[str]]:
    """The held-out side of one of the study's corpora, or all of any other source."""
    if source in CORPORA:
        yield from read_documents(drawn_corpus(source), "held_out")
    elif source == "package:sympy":
        yield from sympy_docstrings()
    else:
        given = {"source": source, "text_field": text_field, "text_unit": text_unit}
        corpus = validate(Corpus, given | {"megabytes": 1})  # The budget is not used here.
        listing = list_source(corpus)
        listing.announce()
        for file in listing.files:
            if file.format == "text" and text_unit == "file":
                yield (line for _, line in stream_lines(file))  # It may be of any length.
            else:
                yield from stream_documents(file, corpus)


def drawn_corpus(name: str) -> Path:
    if not (folder := find_study() / corpus_folder(name)).exists():
        raise InputError(f"the corpus {name} has not been drawn yet: run `dvc repro corpus`")
    return folder


def read_text(text: str, file: Path | None) -> str:
    if file is None:
        if UNDECODED.search(text):
            raise InputError("the text is not UTF-8")
        return text
    if file.stat().st_size > MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"{file} is over {MAX_DOCUMENT_CHARACTERS:,} bytes")
    return "".join(line for _, line in stream_lines(File(str(file), 0)))
