"""A drawn corpus on disk: a file for each side, with a document a line, as a JSON string."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Side = Literal["train", "development", "held_out"]
"""Settings are chosen on the development side, and results are reported on the held-out one."""


def documents_path(folder: Path, side: Side) -> Path:
    return folder / f"{side}.jsonl"


def read_documents(folder: Path, side: Side) -> Iterator[str]:
    with documents_path(folder, side).open() as lines:
        yield from map(json.loads, lines)
