import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from samples import prose

from lpcsm.config.data import Corpus, Split
from lpcsm.corpora import readers
from lpcsm.corpora.corpus import write_corpus
from lpcsm.data.documents import read_documents
from lpcsm.errors import InputError

TEXTS = [f"{number}: café ∑\u2028 {text[:150]}\n\tend" for number, text in enumerate(prose())]


def jsonl(texts=TEXTS, field="text", end="\n"):
    return "".join(json.dumps({field: text}, ensure_ascii=False) + end for text in texts).encode()


def parquet(texts=TEXTS, field="text"):
    pq.write_table(pa.table({field: texts, "id": range(len(texts))}), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def draw(tmp_path):
    """Write `files`, draw a corpus from them, and return its two sides."""

    def run(files, source="", **options):
        for name, content in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(content)
        corpus = Corpus(source=str(tmp_path / "in" / source), **{"megabytes": 1} | options)
        write_corpus(corpus, Split(held_out_share=0.2), tmp_path)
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
    "__drafts__/a*b?.jsonl": jsonl(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them_give_the_same_documents(draw, name):
    train, held_out = draw({name: SAVED_AS[name], "notes.docx": b"?"})
    assert sorted(train + held_out) == sorted(TEXTS)
    assert draw({"clean.jsonl": jsonl()}, source="clean.jsonl") == [train, held_out]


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
    "array.json": (json.dumps(TEXTS).encode(), "line 1: each line should be a JSON object"),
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
    monkeypatch.setattr(readers, "MAX_DOCUMENT_CHARACTERS", 100)
    with pytest.raises(InputError, match=r"a\.jsonl, line 1: a document of over"):
        draw({"a.jsonl": jsonl()})


def test_reading_stops_at_the_budget_and_draws_on_files_by_size(draw):
    files = {
        f"{topic}.jsonl": jsonl([f"{topic} {n:04} {'x' * 92}" for n in range(size)]) + b"unread"
        for topic, size in (("big", 3000), ("few", 1000))
    }
    train, _ = draw(files, megabytes=0.04)
    assert 40_000 <= sum(map(len, train)) < 40_200
    assert sum(text.startswith("big") for text in train) / len(train) == pytest.approx(
        0.75, abs=0.03
    )


def test_a_document_falls_on_the_same_side_in_every_corpus(draw):
    _, held_out = draw({"a.jsonl": jsonl()}, source="a.jsonl")
    respaced = [text.replace("\n", "\r\n") + " " for text in reversed(TEXTS)]
    train, _ = draw({"b.jsonl": jsonl(respaced)}, source="b.jsonl")
    assert {text.strip() for text in train} == set(TEXTS) - set(held_out)
