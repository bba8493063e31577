"""Stream the documents of a file, in bounded memory."""

import csv
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import groupby, islice, product
from typing import Any

from lpcsm.config.data import Corpus
from lpcsm.corpora import streams
from lpcsm.corpora.formats import File
from lpcsm.corpora.records import CHAT_FIELDS, choose_field, is_message, text_of
from lpcsm.corpora.streams import open_bytes, require_small, stream_lines
from lpcsm.errors import InputError

Documents = Generator[str, None, None]

JSON = json.JSONDecoder(strict=False)  # People leave tabs in their strings.
JSON_PIECE = 2**16
SPACE = re.compile(r"\s*")
DELIMITERS = "\x1f,;\t|"  # The unit separator stands for none, in a table of one column.
HEADER_LINES = 20  # A spreadsheet may have a title above its header.
BATCH_ROWS = 256


def stream_documents(file: File, corpus: Corpus) -> Documents:
    """Close the result when leaving it early: an open stream from the Hub can hang the exit."""
    reader = {
        "text": _from_text,
        "jsonl": _from_json_lines,
        "json": _from_json,
        "csv": _from_table,
        "tsv": _from_table,
        "parquet": _from_arrow,
        "arrow": _from_arrow,
    }
    return reader[file.format or ""](file, corpus)


def _from_text(file: File, corpus: Corpus) -> Documents:
    def document_of(numbered: tuple[int, str]) -> object:
        number, line = numbered
        return {"file": 0, "line": number, "paragraph": line.isspace()}[corpus.text_unit]

    with closing(stream_lines(file)) as lines:
        for _, group in groupby(lines, document_of):
            parts, size = [], 0
            for number, line in group:
                parts.append(line)
                require_small(size := size + len(line), file, number)
            if corpus.text_unit == "file":
                yield "".join(parts)
            elif not parts[0].isspace():
                yield "".join(parts).removesuffix("\n")


def _from_json_lines(file: File, corpus: Corpus) -> Documents:
    # Not `datasets`' JSON loader, which fails where records differ in their other fields.
    with closing(stream_lines(file)) as lines:
        for number, line in lines:
            # Files that were joined together keep their byte-order marks.
            if line := line.lstrip("\ufeff").strip():
                place = f"{file}, line {number}"
                try:
                    record = JSON.decode(line)
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", error)
                    raise InputError(f"{place}: not JSON Lines ({reason})") from None
                yield from _texts_in(record, corpus.text_field, place)


def _from_json(file: File, corpus: Corpus) -> Documents:
    """An array of records, or records one after another on any number of lines."""
    with closing(stream_lines(file, JSON_PIECE)) as lines:
        values = _json_values(file, (piece for _, piece in lines))
        for number, value in enumerate(values, 1):
            yield from _texts_in(value, corpus.text_field, f"{file}, record {number}")


def _json_values(file: File, pieces: Iterator[str]) -> Iterator[Any]:
    """The values at the top of the text, or in arrays there, decoded one at a time."""
    text, at, in_array, count = "", 0, False, 0

    def read_more() -> bool:
        """Double what is held, so that a long value is tried only a few times."""
        nonlocal text, at
        parts, wanted = [text[at:]], max(JSON_PIECE, len(text) - at)
        require_small(len(parts[0]), file, count + 1, "record")
        while wanted > 0 and (piece := next(pieces, "")):
            parts.append(piece)
            wanted -= len(piece)
        text, at = "".join(parts), 0
        return len(parts) > 1

    while True:
        at = SPACE.match(text, at).end()  # type: ignore[union-attr]
        if at == len(text):
            if not read_more():
                break
        elif text[at] in (",]" if in_array else "["):
            in_array, at = text[at] != "]", at + 1
        else:
            try:
                value, at = JSON.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", str(error))
                # An error far from the end of what is held will not go away with more of the file.
                may_go_on = "Unterminated" in reason or getattr(error, "pos", 0) > len(text) - 16
                if not (may_go_on and read_more()):
                    raise InputError(f"{file}, record {count + 1}: not JSON ({reason})") from None
            else:
                count += 1
                yield value
    if in_array:
        raise InputError(f"{file} is cut short: its array is never closed")


def _texts_in(value: Any, field: str, place: str) -> Iterator[str]:
    """`value` is a record, a list of them, or a wrapper such as `{"data": [...]}`."""
    if isinstance(value, dict) and not {field, *CHAT_FIELDS} & value.keys():
        lists = [x for x in value.values() if isinstance(x, list) and x and isinstance(x[0], dict)]
        if len(lists) == 1 and {field, *CHAT_FIELDS} & lists[0][0].keys():
            value = lists[0]
    is_several = isinstance(value, list) and not all(map(is_message, value))
    for record in value if is_several else [value]:
        yield text_of(record, field, place)


def _from_table(file: File, corpus: Corpus) -> Documents:
    start, delimiter, header = _find_header(file, corpus.text_field)
    column = header.index(corpus.text_field.casefold())
    csv.field_size_limit(streams.MAX_DOCUMENT_CHARACTERS)

    def rows(quoting: Any) -> Iterator[list[str]]:
        with closing(stream_lines(file)) as lines:
            body = (line for _, line in islice(lines, start, None))
            reader = csv.reader(body, delimiter=delimiter, quoting=quoting, strict=True)
            try:
                for row in reader:
                    if any(cell.strip() for cell in row[len(header) :]):
                        raise csv.Error(
                            f"more cells than the header's {len(header)}; quote the text"
                        )
                    if len(row) <= column and any(cell.strip() for cell in row):
                        raise csv.Error(f"the row ends before its {corpus.text_field!r}")
                    yield row
            except csv.Error as error:
                raise _TableError(f"{file}, line {start + reader.line_num}: {error}") from None

    quoting: int = csv.QUOTE_MINIMAL
    if file.format == "tsv":  # Spreadsheets quote cells, while other programs leave quotes as text.
        try:
            sum(1 for _ in rows(quoting))
        except _TableError:
            quoting = csv.QUOTE_NONE
    yield from (row[column] for row in rows(quoting) if len(row) > column)


class _TableError(InputError):
    pass


def _find_header(file: File, field: str) -> tuple[int, str, list[str]]:
    """The number of the first line that has `field` as a cell, its delimiter and its cells."""
    with closing(stream_lines(file)) as lines:
        head = list(islice(lines, HEADER_LINES))
    widest_above = dict.fromkeys(DELIMITERS, 0)
    for (number, line), delimiter in product(head, DELIMITERS):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        cells = [cell.strip().casefold() for cell in cells]
        filled = sum(map(bool, cells))
        # Below a line with as many cells, it is a value in a column of another name.
        if field.casefold() in cells and widest_above[delimiter] < max(2, filled):
            return number, delimiter, cells
        widest_above[delimiter] = max(widest_above[delimiter], filled)
    first = head[0][1].strip()[:200] if head else ""
    raise InputError(f"{file}: no column {field!r} in a header like {first!r}; set `text_field`")


def _from_arrow(file: File, corpus: Corpus) -> Documents:
    from pyarrow import ipc, parquet  # Imported late: other formats do without.

    with open_bytes(file) as stream:
        if file.format == "parquet":
            table = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            field = choose_field(table.schema_arrow.names, corpus.text_field, f"{file}, row 1")
            batches = table.iter_batches(BATCH_ROWS, columns=[field], use_threads=False)
        else:
            is_indexed = stream.read(6) == b"ARROW1"  # As Feather is; `datasets` writes a stream.
            stream.seek(0)
            table = (ipc.open_file if is_indexed else ipc.open_stream)(stream)
            field = choose_field(table.schema.names, corpus.text_field, f"{file}, row 1")
            batches = map(table.get_batch, range(table.num_record_batches)) if is_indexed else table
        cells = (cell for batch in batches for cell in batch.column(field))
        for number, cell in enumerate(cells, 1):
            text = text_of(cell.as_py(), field, f"{file}, row {number}")
            require_small(len(text), file, number, "row")
            yield text
