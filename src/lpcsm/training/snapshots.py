"""Snapshots of a run in progress, from which it goes on as if it had never stopped."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lpcsm.files import write_whole
from lpcsm.runtime.distributed import rank

DIGEST_BYTES = 32


class Snapshots:
    """Keeps the newest two in `folder`, which must belong to one set of params, code and data."""

    def __init__(self, folder: Path, state: list[Tensor]) -> None:
        self.folder, self.state = folder, state

    def save(self, step: int, progress: dict[str, Any]) -> None:
        if rank():  # Every process holds the same state.
            return
        # A checksum, the bytes of each tensor, and the progress. On a CPU, none of it is copied.
        parts: list[bytes | memoryview] = [
            *(_bytes_of(x.detach().cpu()) for x in self.state),
            json.dumps(progress).encode(),
        ]
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        write_whole(self.folder / f"{step:012}.snapshot", digest.digest(), *parts)
        for old in self._newest_first()[2:]:
            old.unlink()

    def restore(self) -> dict[str, Any] | None:
        """Copy the newest sound snapshot into the state, and return its progress."""
        for path in self._newest_first():
            with path.open("rb") as file:
                if file.read(DIGEST_BYTES) != hashlib.file_digest(file, "sha256").digest():
                    print(f"{path} is damaged; going on from before it", file=sys.stderr)
                    continue
                file.seek(DIGEST_BYTES)
                for x in self.state:
                    file.readinto(_bytes_of(saved := torch.empty(x.shape, dtype=x.dtype)))
                    x.detach().copy_(saved)
                return json.load(file)
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("*.snapshot"), reverse=True)


def _bytes_of(x: Tensor) -> memoryview:
    return x.reshape(-1).view(torch.uint8).numpy().data
