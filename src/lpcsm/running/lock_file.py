"""`dvc.lock`, entry by entry. DVC rewrites all of it in place, so a kill can cut it short."""

import re
import subprocess
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc.stage.serialize import to_lockfile
from dvc.utils.serialize import dumps_yaml, parse_yaml
from voluptuous import Invalid

from lpcsm.files import write_whole

LOCK_FILE = Path("dvc.lock")
SCHEMA = "schema: '2.0'\n"


def record(stage: Any) -> None:
    """As `stage.dump` would, but whole or not at all, and without parsing the other entries."""
    path = Path(stage.path).with_suffix(".lock")
    text = path.read_text("utf-8") if path.exists() else ""
    head, entries = _split(text)
    _, entry = _split(dumps_yaml({"stages": to_lockfile(stage)}))
    if (updated := _join(head, entries | entry)) != text:
        write_whole(path, updated.encode())


def mend() -> bool:
    """Drop an entry that was cut, and take those that are missing from the last commit.

    An entry only says which inputs gave which outputs, so an older one is never wrong. DVC's run
    cache holds the newer ones. Returns whether the file needed mending.
    """
    if not LOCK_FILE.exists():
        return False
    text = LOCK_FILE.read_text("utf-8", "replace")
    head, entries = _split(text)
    if entries and not _is_sound([*entries.values()][-1]):
        entries.popitem()
    committed = subprocess.run(["git", "show", f"HEAD:./{LOCK_FILE}"], capture_output=True).stdout
    for name, entry in _split(committed.decode(errors="replace"))[1].items():
        if (
            entry != entries.get(name)
            and entry.startswith(entries.get(name, ""))
            and _is_sound(entry)
        ):
            entries[name] = entry
    if (mended := _join(head, entries)) == text:
        return False
    write_whole(LOCK_FILE, mended.encode())
    return True


def _split(text: str) -> tuple[str, dict[str, str]]:
    """All that is not under `stages`, and the text of each entry there by its first line."""
    found = re.search(r"^stages:\n((?:[ \n].*\n?|\0.*)*)", text, re.MULTILINE)
    if not found:
        return SCHEMA, {}
    entries = filter(None, re.split(r"^(?=  \S)", found[1], flags=re.MULTILINE))
    head = text[: found.start()] + text[found.end() :]
    return head, {entry.partition("\n")[0]: entry for entry in entries}


def _join(head: str, entries: dict[str, str]) -> str:
    return head + "stages:\n" + "".join(entries.values()) if entries else head + "stages: {}\n"


def _is_sound(entry: str) -> bool:
    try:
        COMPILED_LOCKFILE_SCHEMA(parse_yaml(f"{SCHEMA}stages:\n{entry}", LOCK_FILE))
    except (DvcException, Invalid):
        return False
    return entry.endswith("\n")  # A hash that was cut short would still parse.
