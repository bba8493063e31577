"""Notice that a source's text has changed, by its content and without the network."""

import hashlib
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from lpcsm.config.data import Corpus
from lpcsm.corpora import hub
from lpcsm.corpora.sources import PACKAGES, list_source
from lpcsm.files import read_json, write_json
from lpcsm.hf.names import local_path

SETTLED_SECONDS = 2  # A file changed more recently could change again within the clock's tick.


def describe(corpus: Corpus, memo: Path) -> dict[str, object]:
    """`memo` keeps the files' hashes, so that only those that were touched are read again."""
    if corpus.source in PACKAGES:
        return {"version": metadata.version(PACKAGES[corpus.source])}
    if corpus.source.startswith("hf:"):
        return {"revision": hub.parse(corpus.source)["revision"]}
    listing = list_source(corpus)
    locations = dict.fromkeys(file.location for file in listing.files)
    return {"files": _hash_files(locations, memo), "left_out": listing.left_out}


def describe_named(name: str, memo: Path) -> dict[str, object]:
    """The same for an existing model or tokenizer. On the Hub, its name has to stand for it."""
    if (path := local_path(name)) is None:
        return {"name": name}
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return {"files": _hash_files(map(str, files), memo)}


def _hash_files(locations: Iterable[str], memo: Path) -> dict[str, str]:
    known, hashes, settled = read_json(memo) if memo.exists() else {}, {}, {}
    for location in locations:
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
    return hashes


def _hash(location: str) -> str:
    with Path(location).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
