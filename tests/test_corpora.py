import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import time
import tracemalloc
import zipfile
from collections import Counter

import datasets
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
import zstandard
from samples import prose

from lpcsm.config.data import Corpus, Split
from lpcsm.corpora import changes, readers, streams
from lpcsm.corpora.corpus import write_corpus
from lpcsm.data.documents import read_documents
from lpcsm.errors import InputError

TEXTS = [f"{number}: café ∑\u2028 {text[:150]}\n\tend" for number, text in enumerate(prose())]


def jsonl(texts=TEXTS, field="text", end="\n"):
    return "".join(json.dumps({field: text}, ensure_ascii=False) + end for text in texts).encode()


def parquet(texts=TEXTS, field="text"):
    pq.write_table(pa.table({field: texts, "id": range(len(texts))}), file := io.BytesIO())
    return file.getvalue()


def table(delimiter=",", before="", header=("id", "text"), texts=TEXTS):
    writer = csv.writer(file := io.StringIO(), delimiter=delimiter)
    writer.writerows([header, *([n, text][-len(header) :] for n, text in enumerate(texts))])
    return (before + file.getvalue()).encode()


def arrow():
    feather.write_feather(pa.table({"text": TEXTS}), file := io.BytesIO())
    return file.getvalue()


def archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("texts/a.jsonl", jsonl(TEXTS[:9]))
        packed.writestr("texts/b.parquet", parquet(TEXTS[9:]))
        packed.writestr("__MACOSX/texts/._a.jsonl", b"\0\5")
    return file.getvalue()


RECORDS = [{"text": text} for text in TEXTS]


@pytest.fixture
def draw(tmp_path):
    """Write `files`, draw a corpus from them, and return its two sides."""

    def run(files, source="", **options):
        for name, content in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(content)
        corpus = Corpus(source=str(tmp_path / "in" / source), **{"megabytes": 1} | options)
        run.about = write_corpus(corpus, Split(held_out_share=0.2, development_share=0), tmp_path)
        return [list(read_documents(tmp_path, side)) for side in ("train", "held_out")]

    return run


SAVED_AS = {
    "plain.jsonl": jsonl(),
    "packed.jsonl.gz": gzip.compress(jsonl()),
    "packed.jsonl.zst": zstandard.compress(jsonl()),
    "frames.jsonl.zst": zstandard.compress(jsonl(TEXTS[:9])) + zstandard.compress(jsonl(TEXTS[9:])),
    "table.parquet": parquet([None, "", *TEXTS]),
    "windows.jsonl": b"\xef\xbb\xbf" + jsonl(end="\r\n"),
    "blank_lines.jsonl": b"\n" + jsonl(end="\n \n").rstrip(),
    "empty_texts.jsonl": jsonl([None, "", " \n", *TEXTS]),
    "repeats.jsonl": jsonl(TEXTS + [text + "\n" for text in TEXTS]),
    "mixed_fields.jsonl": jsonl().replace(b'{"text": "1', b'{"id": [1], "text": "1'),
    "SHOUTING.JSONL.GZ": gzip.compress(jsonl()),
    "SHOUTING.JSONL.ZST": zstandard.compress(jsonl()),
    "SHOUTING.PARQUET": parquet(),
    "mes données [1]/été #2 100%.jsonl": jsonl(),
    "packed.jsonl.xz": lzma.compress(jsonl()),
    "packed.jsonl.bz2": bz2.compress(jsonl()),
    "joined.jsonl": b"\xef\xbb\xbf".join([b"", jsonl(TEXTS[:9]), jsonl(TEXTS[9:])]),
    "raw_tabs.jsonl": jsonl().replace(b"\\t", b"\t"),
    "archive.zip": archive(),
    "lines.json": jsonl(),
    "array.json": json.dumps(RECORDS).encode(),
    "indented.json.gz": gzip.compress(json.dumps(RECORDS, indent=2).encode()),
    "strings.json": json.dumps(TEXTS).encode(),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}, indent=1).encode(),
    "table.csv": table(),
    "one_column.csv": table(header=["text"]),
    "excel.csv": table(";", "\ufeffsep=;\r\nMy texts;\r\n;\r\n", ("ID", " Text ")) + b";\r\n\r\n",
    "table.tsv.bz2": bz2.compress(table("\t")),
    "table.feather": arrow(),
    "a::b.jsonl": jsonl(),
    "__drafts__/a*b?.jsonl": jsonl(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them_give_the_same_documents(draw, name, monkeypatch):
    monkeypatch.setattr(readers, "JSON_PIECE", 7)
    train, held_out = draw({name: SAVED_AS[name], "notes.docx": b"?"})
    assert sorted(train + held_out) == sorted(TEXTS)
    clean = draw({"clean.jsonl": jsonl()}, source="clean.jsonl")
    assert list(map(sorted, clean)) == [sorted(train), sorted(held_out)]


def test_a_saved_data_set_is_read_without_its_metadata_and_caches(draw, tmp_path):
    halves = {"train": TEXTS[:40], "test": TEXTS[40:]}
    splits = {name: datasets.Dataset.from_dict({"text": texts}) for name, texts in halves.items()}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "in")
    datasets.load_from_disk(tmp_path / "in").map(lambda row: {"text": row["text"].upper()})
    assert list(tmp_path.glob("in/train/cache-*.arrow"))
    train, held_out = draw({})
    assert sorted(train + held_out) == sorted(TEXTS)


@pytest.mark.parametrize(
    "chat",
    [
        lambda text: {
            "messages": [{"role": "user", "content": text}, {"role": "bot", "content": "Yes"}]
        },
        lambda text: {
            "conversations": [{"from": "user", "value": text}, {"from": "bot", "value": "Yes"}]
        },
        lambda text: [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": text}]},
            {"role": "bot", "content": "Yes"},
        ],
    ],
)
def test_a_chat_is_written_out_turn_by_turn(draw, chat):
    train, held_out = draw({"a.jsonl": "\n".join(json.dumps(chat(t)) for t in TEXTS).encode()})
    assert sorted(train + held_out) == sorted(f"user: {text}\n\nbot: Yes" for text in TEXTS)


def test_cells_that_were_never_quoted_stay_as_they_are(draw):
    texts = [f'"Number {n}," she said, "is NA, and that is all"' for n in range(40)]
    raw = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    train, held_out = draw({"raw.tsv": raw.encode()})
    assert sorted(train + held_out) == sorted(texts)


def test_all_that_is_passed_over_is_counted_and_files_are_named(draw, capsys):
    files = {f"{n}{suffix}": TEXTS[n].encode() for n, suffix in enumerate(["", ".rst", ".tex"])}
    files |= {"a.jsonl": jsonl([*TEXTS, "short", TEXTS[9]])}
    left_out = {"b.docx": b"?", "program": b"ELF\0", ".notes.txt": b"?", "adult_content.txt": b"?"}
    draw(files | left_out)
    said = capsys.readouterr().err
    assert all(name in said for name in left_out)
    counts = {"files_read": 4, "files_left_out": 4, "short_documents": 1, "repeated_documents": 4}
    assert counts.items() <= draw.about.items()


def test_a_text_file_is_a_document(draw):
    files = {
        f"deep/{number}.TXT": b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
        for number, text in enumerate(TEXTS[:20])
    }
    train, held_out = draw(files, source="**/*.TXT")
    assert sorted(train + held_out) == sorted(TEXTS[:20])


@pytest.mark.parametrize(("unit", "between"), [("line", "\n"), ("paragraph", "\n\n")])
def test_one_text_file_can_be_cut_up(draw, unit, between):
    lines = [text.replace("\n", " ") for text in TEXTS]
    with pytest.raises(InputError, match="text_unit"):
        draw({"book.txt": between.join(lines).encode()})
    train, held_out = draw({}, text_unit=unit)
    assert sorted(train + held_out) == sorted(lines)


@pytest.mark.parametrize(("name", "write"), [("a.jsonl", jsonl), ("a.parquet", parquet)])
def test_the_text_field_can_be_named(draw, name, write):
    with pytest.raises(InputError, match=rf"{name}, \w+ 1: no field 'text' among \['body'"):
        draw({name: write(field="body")})
    assert sum(map(len, draw({}, text_field="body"))) == len(TEXTS)


BROKEN = {
    "line.jsonl": (jsonl(TEXTS[:2]) + b'\n{"text": "cut\n', "line 4: not JSON Lines"),
    "cut.json": (json.dumps(RECORDS).encode()[:-1], "cut short"),
    "broken.json": (
        json.dumps(RECORDS[:2]).encode()[:-1] + b', {"text": oops}]',
        "record 3: not JSON",
    ),
    "unquoted.csv": (b"id,text\n1,fine\n2,one, two\n", "line 3: more cells"),
    "unclosed.csv": (b'id,text\n1,"never closed\n2,two\n', "line 3"),
    "other_name.csv": (b"id,kind,body\n1,text,one\n", "no column 'text'"),
    "headless.csv": (b"1,one\n", "no column 'text'"),
    "bare_wide.txt": ("text".encode("utf-16-le"), "line 1: not UTF-8"),
    "number.jsonl": (jsonl([*TEXTS[:2], 7]), "line 3: the field 'text' is not text"),
    "latin.jsonl": (jsonl(TEXTS[:2]) + '{"text": "é"}'.encode("latin-1"), "line 3: not UTF-8"),
    "wide.txt": ("text".encode("utf-16"), "line 1: not UTF-8"),
    "cut.jsonl.gz": (gzip.compress(jsonl())[:-30], ""),
    "cut.jsonl.zst": (zstandard.compress(jsonl())[:-30], "cut short"),
    "cut.parquet": (parquet()[:-30], ""),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_by_name(draw, name):
    content, reason = BROKEN[name]
    with pytest.raises(InputError, match=f"{name}.*{reason}"):
        draw({name: content, "sound.jsonl": jsonl()})


def test_random_damage_is_read_or_refused_but_never_crashes(draw):
    dice, refused = random.Random(0), 0
    for trial in range(60):
        name = list(SAVED_AS)[trial % 5]
        content = bytearray(SAVED_AS[name])
        at = dice.randrange(len(content))
        content[at : at + dice.choice([1, 50, 10**6])] = dice.randbytes(dice.randrange(4))
        try:
            assert all(draw({name: bytes(content)}, source=name))
        except InputError as error:
            assert name in str(error)
            refused += 1
    assert refused > 30


def test_a_source_without_files_is_never_swapped_for_another(draw):
    with pytest.raises(InputError, match="matches no file"):
        draw({}, source="absent")
    with pytest.raises(InputError, match=r"holds no \.txt"):
        draw({"a.docx": b"?"})


def test_an_oversized_document_is_refused(draw, monkeypatch):
    monkeypatch.setattr(streams, "MAX_DOCUMENT_CHARACTERS", 100)
    with pytest.raises(InputError, match=r"a\.jsonl, line 1: a document of over"):
        draw({"a.jsonl": jsonl()})


def test_reading_stops_at_the_budget_and_draws_on_files_by_size(draw):
    files = {
        f"{topic}.jsonl": jsonl([f"{topic} {n:04} {'x' * 92}" for n in range(size)])
        for topic, size in (("big", 3000), ("few", 1000))
    }
    train, _ = draw(files, megabytes=0.04)
    assert 40_000 <= sum(map(len, train)) < 40_200
    assert sum(text.startswith("big") for text in train) / len(train) == pytest.approx(
        0.75, abs=0.03
    )


@pytest.mark.parametrize("name", ["sorted.jsonl", "sorted.jsonl.gz", "sorted.json"])
def test_a_large_file_is_sampled_throughout_in_little_memory(draw, name):
    content = jsonl([f"{n // 500} {n:04} {'x' * 993}" for n in range(5000)] * 2)
    content = gzip.compress(content) if name.endswith("gz") else content
    tracemalloc.start()
    train, held_out = draw({name: content}, megabytes=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6  # The file holds 10 MB.
    assert 500_000 <= sum(map(len, train)) < 501_000
    assert draw.about["repeated_documents"] == len(train + held_out)
    topics = Counter(text[0] for text in train)
    assert len(topics) == 10
    assert 25 < min(topics.values()) <= max(topics.values()) < 75


def test_a_change_is_noticed_by_content_and_an_untouched_file_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "SETTLED_SECONDS", 0)
    (path := tmp_path / "a.txt").write_text("before")
    corpus, status = Corpus(source=str(path), megabytes=1), path.stat()
    before = changes.describe(corpus, tmp_path / "memo")
    with monkeypatch.context() as unread:
        unread.setattr(changes, "_hash", None)
        assert changes.describe(corpus, tmp_path / "memo") == before
    path.touch()
    assert changes.describe(corpus, tmp_path / "memo") == before
    time.sleep(0.02)  # Past a tick of the file system's clock.
    path.write_text("behind")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert changes.describe(corpus, tmp_path / "memo") != before


def test_a_document_falls_on_the_same_side_in_every_corpus(draw):
    _, held_out = draw({"a.jsonl": jsonl()}, source="a.jsonl")
    respaced = [text.replace("\n", "\r\n") + " " for text in reversed(TEXTS)]
    train, _ = draw({"b.jsonl": jsonl(respaced)}, source="b.jsonl")
    assert {text.strip() for text in train} == set(TEXTS) - set(held_out)
