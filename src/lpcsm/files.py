"""Files that are either whole or absent, whenever the process dies."""

import glob
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def write_whole(path: Path, *parts: bytes | memoryview, durable: bool = True) -> None:
    """A file that is made anew at every run need not be `durable`, against a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(path.name + ".partial")
    try:
        with aside.open("wb") as file:
            file.writelines(parts)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        aside.replace(path)
    except OSError as error:
        aside.unlink(missing_ok=True)
        raise OSError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A place to fill, whose contents move to `path` on success. That must be absent or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists and is not an empty folder; choose another")
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path) as aside:
        yield Path(aside)
        for entry in list(Path(aside).iterdir()):
            entry.rename(path / entry.name)


def in_study(path: Path) -> Path:
    """`dvc exp run --temp` runs in a copy that lacks what git ignores, which the study has."""
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    if not Path.cwd().is_relative_to(root / ".dvc") or path.exists():
        return path
    return path if any(glob.iglob(str(path), recursive=True)) else root / path  # noqa: PTH207


def write_json(path: Path, value: object, durable: bool = True) -> None:
    write_whole(
        path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode(), durable=durable
    )


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
