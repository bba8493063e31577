"""Snapshots of a run in progress, from which it goes on as if it had never stopped."""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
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
        tensors = {str(index): x.detach().cpu() for index, x in enumerate(self.state)}
        encoded = bytearray(json.dumps(progress).encode())
        content = save(tensors | {"progress": torch.frombuffer(encoded, dtype=torch.uint8)})
        path = self.folder / f"{step:012}.snapshot"
        write_whole(path, hashlib.sha256(content).digest(), content)
        for old in self._newest_first()[2:]:
            old.unlink()

    def restore(self) -> dict[str, Any] | None:
        """Copy the newest sound snapshot into the state, and return its progress."""
        for path in self._newest_first():
            try:
                tensors = _read(path)
            except (ValueError, SafetensorError):
                print(f"{path} is damaged; going on from before it", file=sys.stderr)
                continue
            with torch.no_grad():
                for index, x in enumerate(self.state):
                    x.copy_(tensors[str(index)])
            return json.loads(tensors["progress"].numpy().tobytes())
        return None

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("*.snapshot"), reverse=True)


def _read(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        digest, content = file.read(DIGEST_BYTES), file.read()
    if hashlib.sha256(content).digest() != digest:
        raise ValueError("checksum")
    return load(content)
