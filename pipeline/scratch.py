"""Each stage's folder of unfinished work: who may use it, and when it can go."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from lpcsm.files import read_json, write_json, write_whole
from lpcsm.layout import SCRATCH
from lpcsm.processes import ProcessName


@contextmanager
def owned(label: str) -> Iterator[None]:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    _clear_recorded_work()
    lock, owner = FileLock(SCRATCH / f"{label}.lock"), SCRATCH / f"{label}.owner"
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        _ask_to_stop(label, owner)
        held = lock.acquire()
    with held:
        (SCRATCH / f"{label}.finished").unlink(missing_ok=True)
        write_json(owner, ProcessName.own())
        try:
            yield
        finally:
            owner.unlink()


def _ask_to_stop(label: str, owner: Path) -> None:
    """DVC never runs a stage twice at once, so the owner outlived a DVC that was killed."""
    with suppress(FileNotFoundError, psutil.Error):
        if orphan := ProcessName(*read_json(owner)).find():
            print(f"asking an orphaned {label} to save its work and stop", flush=True)
            orphan.terminate()
            return
    print(f"waiting for {label}, which another machine or process is running", flush=True)


def mark_finished(label: str, output: Path) -> None:
    """Its snapshots stay until DVC has recorded `output`, so that a kill now retrains nothing."""
    with output.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    write_whole(SCRATCH / f"{label}.finished", digest.hexdigest().encode())


def _clear_recorded_work() -> None:
    for mark in SCRATCH.glob("*.finished"):
        with suppress(Timeout, FileNotFoundError), FileLock(mark.with_suffix(".lock"), timeout=0):
            if mark.read_bytes() in Path("dvc.lock").read_bytes():
                shutil.rmtree(mark.with_suffix(""), ignore_errors=True)
                mark.unlink()
