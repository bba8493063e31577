"""Draw a corpus from its source up to a budget, and split it by document."""

import hashlib
import heapq
import json
from bisect import bisect
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from itertools import accumulate, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, get_args

from tqdm import tqdm

from lpcsm.config.data import Corpus, Split
from lpcsm.corpora.docstrings import sympy_docstrings
from lpcsm.corpora.formats import File
from lpcsm.corpora.readers import Documents, stream_documents
from lpcsm.corpora.sources import list_source
from lpcsm.data.documents import Side, documents_path
from lpcsm.data.text import normalise
from lpcsm.errors import InputError

WHOLE = 1.0  # A cutoff above every document's rank.


class Document(NamedTuple):
    content: bytes
    digest: bytes  # The same for copies that differ in white space alone.

    @classmethod
    def of(cls, text: str, seed: int) -> "Document":
        content = normalise(text).encode()
        hashed = hashlib.sha256(b"%d " % seed + content.translate(None, b" \t\r\n"))
        return cls(content, hashed.digest()[:12])

    @property
    def rank(self) -> float:
        """From 0 to 1, at random; a sample holds the lowest. Other bytes decide the side."""
        return int.from_bytes(self.digest[6:]) / 256**6

    def side(self, split: Split) -> Side:
        place = int.from_bytes(self.digest) / 256 ** len(self.digest)
        if place < split.held_out_share:
            return "held_out"
        return "development" if place < split.held_out_share + split.development_share else "train"


class _Writer:
    """Writes each new document to its side, and counts what it wrote and passed over."""

    def __init__(self, folder: Path, corpus: Corpus, split: Split) -> None:
        self.corpus, self.split = corpus, split
        self.budget = corpus.megabytes * 1e6
        self.files = {side: documents_path(folder, side).open("w") for side in get_args(Side)}
        self.counts = Counter({"short_documents": 0, "repeated_documents": 0})
        self.seen: set[bytes] = set()
        self.progress = tqdm(total=self.budget, unit="B", unit_scale=True, disable=None)
        self.reached: dict[File, float] = {}  # A local file's cutoff, or a count of documents.
        self.finished: set[File] = set()

    def lacking(self, share: float) -> float:
        return share * self.budget - self.counts["train_bytes"]

    def take_first(self, texts: Iterable[str], share: float) -> tuple[int, bool]:
        """Write until `share` of the budget is met. Returns how many were read, and if all."""
        count = 0
        for count, text in enumerate(texts, 1):
            self._add(Document.of(text, self.split.seed))
            if self.lacking(share) <= 0:
                return count, False
        return count, True

    def take(self, file: File, share: float) -> None:
        """Write more of `file`, until `share` of the budget is met."""
        if file in self.finished or self.lacking(share) <= 0:
            return
        if file.is_local:
            low, self.reached[file] = self.reached.get(file, -1), self._cutoff(file, share)
            for document in self._documents(file):
                if low < document.rank <= self.reached[file]:
                    self._add(document)
            ran_out = self.reached[file] == WHOLE
        else:  # Sampling all of it would download all of it.
            before = int(self.reached.get(file, 0))
            with closing(stream_documents(file, self.corpus)) as texts:
                count, ran_out = self.take_first(islice(texts, before, None), share)
            self.reached[file] = before + count
        if ran_out:
            self.finished.add(file)

    def _cutoff(self, file: File, share: float) -> float:
        """The lowest rank up to which the file's new documents give the text that is lacking."""
        wanted = self.lacking(share)
        if file.size <= wanted and file.format not in ("parquet", "arrow") and not file.compression:
            return WHOLE
        highest_first: list[tuple[float, int]] = []
        ranks, total = set(), 0
        for document in self._documents(file):
            is_new = document.digest not in self.seen and document.rank not in ranks
            if is_new and not self._is_short(document) and document.side(self.split) == "train":
                heapq.heappush(highest_first, (-document.rank, len(document.content)))
                ranks.add(document.rank)
                total += len(document.content)
                while total - highest_first[0][1] >= wanted:
                    negated, size = heapq.heappop(highest_first)
                    ranks.remove(-negated)
                    total -= size
        return -highest_first[0][0] if total >= wanted else WHOLE

    def _documents(self, file: File) -> Iterable[Document]:
        return (Document.of(text, self.split.seed) for text in stream_documents(file, self.corpus))

    def _is_short(self, document: Document) -> bool:
        return len(document.content.strip()) < max(1, self.corpus.min_bytes)

    def _add(self, document: Document) -> None:
        if self._is_short(document):
            self.counts["short_documents"] += 1
        elif document.digest in self.seen:
            self.counts["repeated_documents"] += 1
        else:
            self.seen.add(document.digest)
            side, size = document.side(self.split), len(document.content)
            self.files[side].write(json.dumps(document.content.decode()) + "\n")
            self.counts.update({f"{side}_documents": 1, f"{side}_bytes": size})
            self.progress.update(size * (side == "train"))

    def close(self) -> None:
        self.progress.close()
        for file in self.files.values():
            file.close()


def write_corpus(corpus: Corpus, split: Split, folder: Path) -> dict[str, Any]:
    """As `draw_corpus`, but both the training and the held-out side must get some text."""
    about = draw_corpus(corpus, split, folder)
    trained, held_out = (about.get(f"{side}_documents", 0) for side in ("train", "held_out"))
    if not (trained and held_out):
        raise InputError(
            f"{corpus.source} gave {trained} documents to train on and {held_out} to hold out, of "
            f"at least {corpus.min_bytes} bytes each, and both are needed. Use more documents "
            "(`megabytes`, `min_bytes`, or `text_unit` to cut up text files), or change data.split"
        )
    return about


def draw_corpus(corpus: Corpus, split: Split, folder: Path) -> dict[str, Any]:
    """Write a file for each side, and return their sizes and what was passed over."""
    random, files = Random(split.seed), {"files_read": 0, "files_not_drawn": 0, "files_left_out": 0}
    with closing(_Writer(folder, corpus, split)) as writer:
        if corpus.source == "package:sympy":
            modules = list(sympy_docstrings())
            random.shuffle(modules)
            files["files_read"], _ = writer.take_first(modules, 1)
            files["files_not_drawn"] = len(modules) - files["files_read"]
        else:
            listing = list_source(corpus)
            listing.announce()
            _draw_from_files(writer, listing.files, random)
            files["files_read"] = len(writer.reached)
            files["files_not_drawn"] = len(listing.files) - len(writer.reached)
            files["files_left_out"] = sum(map(len, listing.left_out.values()))
    return {"source": corpus.source} | dict(sorted(writer.counts.items())) | files


def first_documents(corpus: Corpus) -> Documents:
    if corpus.source == "package:sympy":
        yield from sympy_docstrings()
        return
    for file in list_source(corpus).files:
        yield from stream_documents(file, corpus)


def _draw_from_files(writer: _Writer, files: list[File], random: Random) -> None:
    """Sources are often sorted by topic, so draw equal parts from places spread over all of it.

    One stream is open at a time: many at once draw HTTP 429 from the Hub.
    """
    random.shuffle(files)
    ends, draws = list(accumulate(file.size for file in files)), writer.corpus.draws
    drawn = Counter(bisect(ends[:-1], (draw + 0.5) / draws * ends[-1]) for draw in range(draws))
    for index, drawn_so_far in zip(drawn, accumulate(drawn.values()), strict=True):
        writer.take(files[index], drawn_so_far / draws)
    for file in files:  # Should the drawn files fall short, all are read in turn.
        writer.take(file, 1)
