"""`lpcsm finetune`."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from filelock import FileLock, Timeout

from lpcsm.commands.inputs import drawn_corpus, open_model
from lpcsm.commands.root import tracking_here
from lpcsm.config.base import validate
from lpcsm.config.data import CORPORA, Corpus, Split
from lpcsm.corpora.corpus import draw_corpus
from lpcsm.data.documents import Side, read_documents
from lpcsm.errors import InputError
from lpcsm.inference.loading import require_ours
from lpcsm.model.checkpoint import save
from lpcsm.runtime.device import explain_memory
from lpcsm.training.finetuning import MAX_HELD_OUT_TOKENS, finetune

BYTES_PER_TOKEN = 6  # More than any tokenizer takes, so that no text need be read twice.


def run(
    checkpoint: str,
    device: str,
    threads: int | None,
    source: str,
    text_field: str,
    text_unit: str,
    output: Path,
    track: bool,
    **settings: Any,
) -> None:
    if output.exists():
        raise InputError(f"{output} exists already; remove it, or choose another --output")
    model = require_ours(open_model(checkpoint, device, threads), "finetune")
    megabytes = BYTES_PER_TOKEN * (settings["tokens"] + MAX_HELD_OUT_TOKENS) / 1e6
    given = {"source": source, "text_field": text_field, "text_unit": text_unit}
    documents = list(_documents(validate(Corpus, given | {"megabytes": megabytes, "min_bytes": 0})))
    root, tracking = tracking_here()
    os.environ.setdefault("DVC_ROOT", str(root))  # Where MLflow's store is looked for.

    with _snapshots_of(output) as snapshots, explain_memory("Lower --length"):
        settings |= {"snapshots": snapshots, "tracking": tracking if track else None}
        tuned = finetune(model, documents, name=output.stem, **settings)
        save(tuned.model, output)
    print(
        f"Held-out loss went from {tuned.loss_before:.4f} to {tuned.loss_after:.4f} nats, on "
        f"{tuned.held_out_tokens:,} tokens. Trained on {tuned.tokens:,} tokens, which is "
        f"{tuned.passes:.2g} passes over the text drawn. The model is {output}"
    )
    if tuned.loss_after > tuned.loss_before:
        print("warning: the loss rose. Try fewer --tokens, or a lower --lr", file=sys.stderr)


@contextmanager
def _snapshots_of(output: Path) -> Iterator[Path]:
    """A folder of this process alone, which stays only if it holds unfinished work."""
    folder = output.with_name(f"{output.name}.snapshots")
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another `lpcsm finetune` is writing {output}") from None
    try:
        with lock:
            yield folder
    finally:
        if output.exists() or not any(folder.glob("*/*.snapshot")):
            shutil.rmtree(folder, ignore_errors=True)
        else:
            print("The same command again goes on from here.", file=sys.stderr)


def _documents(corpus: Corpus) -> Iterator[str]:
    """The training side of one of the study's corpora, or a sample from all over any source."""
    if corpus.source in CORPORA:
        yield from read_documents(drawn_corpus(corpus.source), "train")
        return
    with TemporaryDirectory() as folder:
        draw_corpus(corpus, Split(), Path(folder))
        for side in get_args(Side):
            yield from read_documents(Path(folder), side)
