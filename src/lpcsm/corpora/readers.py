"""Stream the documents of files through `datasets`."""

import ast
import json
import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from io import TextIOWrapper
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

from fsspec.compression import compr

from lpcsm.config.data import Corpus
from lpcsm.corpora.sources import explain, file_format, package_folder
from lpcsm.errors import InputError

Documents = Generator[str, None, None]

MAX_DOCUMENT_CHARACTERS = 64_000_000
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
NOT_UTF8 = re.compile("[\0\udc80-\udcff]")  # NUL is valid, but means UTF-16 or no text at all.


def stream_documents(location: str, corpus: Corpus) -> Documents:
    """Close the result when leaving it early: an open parquet stream can hang the exit."""
    reader = {"text": _from_text, "jsonl": _from_json_lines, "parquet": _from_parquet}
    return reader[file_format(location) or ""](location, corpus)


def _from_text(location: str, corpus: Corpus) -> Documents:
    def document_of(numbered: tuple[int, str]) -> object:
        number, line = numbered
        return {"file": 0, "line": number, "paragraph": line.isspace()}[corpus.text_unit]

    with closing(stream_lines(location)) as lines:
        for _, group in groupby(lines, document_of):
            parts, size = [], 0
            for number, line in group:
                parts.append(line)
                size += len(line)
                _require_small(size, f"{location}, line {number}")
            text = "".join(parts)
            yield text if corpus.text_unit == "file" else text.removesuffix("\n")


def _from_json_lines(location: str, corpus: Corpus) -> Documents:
    # Read as lines: the JSON loader fails where records differ in their other fields.
    with closing(stream_lines(location)) as lines:
        for number, line in lines:
            if not line.strip():
                continue
            place = f"{location}, line {number}"
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{place}: not JSON Lines ({getattr(error, 'msg', error)})"
                ) from None
            if not isinstance(record, dict):
                raise InputError(f"{place}: each line should be a JSON object")
            yield _text_of(record, corpus.text_field, place)


def _from_parquet(location: str, corpus: Corpus) -> Documents:
    with _reading(location) as datasets:
        # Handed over as resolved, or `datasets` would read the file's name as a pattern.
        resolved = datasets.data_files.DataFilesList([location], [()])
        files = datasets.data_files.DataFilesDict(train=resolved)
        rows = datasets.load_dataset("parquet", data_files=files, split="train", streaming=True)
        for number, row in enumerate(rows, 1):
            yield _text_of(row, corpus.text_field, f"{location}, row {number}")


def _text_of(record: dict[str, Any], field: str, place: str) -> str:
    if field not in record:
        raise InputError(f"{place}: no field {field!r} among {sorted(record)}; set `text_field`")
    if not isinstance(record[field], str | None):
        raise InputError(f"{place}: the field {field!r} is not text")
    text = record[field] or ""
    _require_small(len(text), place)
    return text


def _require_small(characters: int, place: str) -> None:
    if characters > MAX_DOCUMENT_CHARACTERS:
        raise InputError(
            f"{place}: a document of over {MAX_DOCUMENT_CHARACTERS:,} characters; cut it up, or "
            "for a text file set `text_unit` to paragraph or line"
        )


def stream_lines(location: str) -> Generator[tuple[int, str], None, None]:
    # The stream under `datasets`' text loader, which ignores `encoding` for compressed files and
    # has no limit on a line. Bytes that are not UTF-8 are let through until their line is known.
    compression = COMPRESSIONS.get(Path(location).suffix.lower())
    with (
        _reading(location) as datasets,
        datasets.utils.file_utils.xopen(location, "rb") as raw,
        TextIOWrapper(compr[compression](raw, mode="rb"), "utf-8-sig", "surrogateescape") as file,
    ):
        lines = iter(lambda: file.readline(MAX_DOCUMENT_CHARACTERS + 1), "")
        for number, line in enumerate(lines, 1):
            _require_small(len(line), f"{location}, line {number}")
            if NOT_UTF8.search(line):
                raise InputError(f"{location}, line {number}: not UTF-8 text")
            yield number, line


@contextmanager
def _reading(location: str) -> Iterator[ModuleType]:
    # Or `datasets` would report every load to its makers, of local files too.
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        yield import_module("datasets")
    except InputError:
        raise
    except Exception as error:  # Decompressors, Arrow and the Hub's client share no base class.
        raise InputError(f"cannot read {location}: {explain(error)}") from None


def sympy_docstrings() -> Iterator[str]:
    """A document a module: its docstrings, in order. No module is imported."""
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
    for path in sorted(package_folder("sympy").rglob("*.py")):
        if path.parent.name == "tests":
            continue
        pending: list[ast.AST] = [ast.parse(path.read_bytes())]
        docstrings = []
        while pending:
            node = pending.pop()
            if isinstance(node, documented):
                docstrings.append(ast.get_docstring(node))
                pending += reversed(node.body)
        yield "\n\n".join(filter(None, docstrings))
