"""Put right whatever a killed DVC left behind."""

import json
from pathlib import Path
from typing import Any

from dvc.repo import Repo

from lpcsm.errors import InputError
from lpcsm.processes import CLOCK_SLACK_SECONDS, living
from lpcsm.running import lock_file


def recover(repo: Repo) -> None:
    with repo.lock:  # DVC holds this whenever it writes any of these files.
        _clear_claims(Path(repo.tmp_dir) / "rwlock")
        if lock_file.mend():
            print("dvc.lock was incomplete, and has been mended; finished work is kept.")
        # DVC would take a half-written entry of its run cache for the newest.
        for unfinished in Path(repo.stage_cache.cache_dir).glob("*/*/*.tmp"):
            unfinished.unlink()


def _clear_claims(path: Path) -> None:
    """DVC lists there the files that running stages read and write, by process id."""
    if not path.exists():
        return
    written = path.stat().st_mtime + CLOCK_SLACK_SECONDS
    for claim in _claims(path):
        # A process that started after the claim was written only has the same id.
        if (owner := living(claim["pid"])) and owner.create_time() <= written:
            raise InputError(
                f"`{claim['cmd']}` (process {claim['pid']}) is running in this study; "
                "wait for it, or stop it"
            )
    path.unlink()


def _claims(path: Path) -> list[dict[str, Any]]:
    try:
        claims = json.loads(path.read_bytes())
    except ValueError:
        return []
    readers = (claim for each in claims.get("read", {}).values() for claim in each)
    return [*readers, *claims.get("write", {}).values()]
