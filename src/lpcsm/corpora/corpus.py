"""Draw a corpus from its source up to a budget, and split it by document."""

import hashlib
import json
from bisect import bisect
from collections import Counter
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any, get_args

from tqdm import tqdm

from lpcsm.config.data import Corpus, Split
from lpcsm.corpora.readers import Documents, stream_documents, sympy_docstrings
from lpcsm.corpora.sources import File, list_files
from lpcsm.data.documents import Side, documents_path
from lpcsm.errors import InputError


class _Writer:
    """Writes each new document to its side, and counts what it wrote."""

    def __init__(self, folder: Path, corpus: Corpus, split: Split) -> None:
        self.corpus, self.split = corpus, split
        self.budget = corpus.megabytes * 1e6
        self.files = {side: documents_path(folder, side).open("w") for side in get_args(Side)}
        self.counts: Counter[str] = Counter()
        self.seen: set[bytes] = set()
        self.progress = tqdm(total=self.budget, unit="B", unit_scale=True, disable=None)

    def take(self, documents: Documents, share: float) -> bool:
        """Write until `share` of the budget is met. Returns whether `documents` ran out."""
        with closing(documents):
            while self.counts["train_bytes"] < share * self.budget:
                document = next(documents, None)
                if document is None:
                    return True
                self._add(document)
        return False

    def _add(self, document: str) -> None:
        # JSON can spell half of a surrogate pair, which is no character.
        content = document.replace("\r\n", "\n").encode(errors="replace")
        digest = fingerprint(content, self.split.seed)
        if len(content.strip()) < max(1, self.corpus.min_bytes) or digest in self.seen:
            return
        self.seen.add(digest)
        side = side_of(digest, self.split)
        self.files[side].write(json.dumps(content.decode()) + "\n")
        self.counts.update({f"{side}_documents": 1, f"{side}_bytes": len(content)})
        self.progress.update(len(content) * (side == "train"))

    def close(self) -> None:
        self.progress.close()
        for file in self.files.values():
            file.close()


def fingerprint(content: bytes, seed: int) -> bytes:
    """The same for copies of a document that differ in white space alone."""
    return hashlib.sha256(b"%d " % seed + content.translate(None, b" \t\r\n")).digest()[:12]


def side_of(digest: bytes, split: Split) -> Side:
    held_out = int.from_bytes(digest) < split.held_out_share * 256 ** len(digest)
    return "held_out" if held_out else "train"


def write_corpus(corpus: Corpus, split: Split, folder: Path) -> dict[str, Any]:
    """Write `train.jsonl` and `held_out.jsonl`, and return their sizes."""
    random = Random(split.seed)
    with closing(_Writer(folder, corpus, split)) as writer:
        if corpus.source == "package:sympy":
            modules = list(sympy_docstrings())
            random.shuffle(modules)
            writer.take((text for text in modules), 1)
        else:
            _draw_from_files(writer, list_files(corpus), random)
    counts = writer.counts
    if not (counts["train_documents"] and counts["held_out_documents"]):
        raise InputError(
            f"{corpus.source} gave {counts['train_documents']} documents to train on and "
            f"{counts['held_out_documents']} to hold out, of at least {corpus.min_bytes} bytes "
            "each, and both are needed. Use more documents (`megabytes`, `min_bytes`, or "
            "`text_unit` to cut up text files), or change data.split"
        )
    return {"source": corpus.source} | dict(sorted(counts.items()))


def first_documents(corpus: Corpus) -> Documents:
    if corpus.source == "package:sympy":
        yield from sympy_docstrings()
        return
    for file in list_files(corpus):
        yield from stream_documents(file.location, corpus)


def _draw_from_files(writer: _Writer, files: list[File], random: Random) -> None:
    """Sources are often sorted by topic, so draw equal parts from places spread over all of it.

    One stream is open at a time: many at once draw HTTP 429 from the Hub.
    """
    random.shuffle(files)
    ends, draws = list(accumulate(file.size for file in files)), writer.corpus.draws
    drawn = Counter(bisect(ends[:-1], (draw + 0.5) / draws * ends[-1]) for draw in range(draws))
    first_pass = zip(drawn, accumulate(drawn.values()), strict=True)
    # Should the drawn files fall short, all are read in turn; what was seen is passed over.
    second_pass = ((index, draws) for index in range(len(files)))
    finished = set()
    for index, drawn_so_far in (*first_pass, *second_pass):
        documents = stream_documents(files[index].location, writer.corpus)
        if index not in finished and writer.take(documents, drawn_so_far / draws):
            finished.add(index)
