"""Notice that a source's text has changed, by its content and without the network."""

import hashlib
import time
from importlib import metadata
from pathlib import Path

from lpcsm.config.data import Corpus
from lpcsm.corpora import hub
from lpcsm.corpora.sources import PACKAGES, list_source
from lpcsm.files import read_json, write_json

SETTLED_SECONDS = 2  # A file changed more recently could change again within the clock's tick.


def describe(corpus: Corpus, memo: Path) -> dict[str, object]:
    """`memo` keeps the files' hashes, so that only those that were touched are read again."""
    if corpus.source in PACKAGES:
        return {"version": metadata.version(PACKAGES[corpus.source])}
    if corpus.source.startswith("hf:"):
        return {"revision": hub.parse(corpus.source)["revision"]}
    listing, known = list_source(corpus), read_json(memo) if memo.exists() else {}
    hashes, settled = {}, {}
    for location in dict.fromkeys(file.location for file in listing.files):
        status = Path(location).stat()
        # No program can set a file's change time, as it can the modification time.
        stamp = (
            f"{location} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        )
        is_settled = time.time() - status.st_ctime > SETTLED_SECONDS
        hashes[location] = known.get(stamp) or _hash(location)
        if is_settled:
            settled[stamp] = hashes[location]
    if settled != known:
        write_json(memo, settled)
    return {"files": hashes, "left_out": listing.left_out}


def _hash(location: str) -> str:
    with Path(location).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
