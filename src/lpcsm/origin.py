"""Where a result comes from: which version, preset, git commit and DVC experiment."""

import os
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

PRESET_TITLE = re.compile(r"# (\w+)(:|\n)")  # The first line that `lpcsm preset` writes.
CODE = ("src", "pipeline", "mixers", "tasks", "dvc.yaml")


def origin() -> dict[str, str]:
    """Of the study in the working folder. What is not known is left out."""
    found = {"version": "", "preset": "", "commit": "", "code": ""}
    with suppress(metadata.PackageNotFoundError):
        found["version"] = metadata.version("lpcsm")
    with suppress(OSError):
        title = PRESET_TITLE.match(Path("params.yaml").read_text("utf-8-sig", "replace"))
        found["preset"] = title[1] if title else ""
    # An experiment runs on a commit of its own, which is thrown away.
    found["commit"] = os.environ.get("DVC_EXP_BASELINE_REV") or _git("rev-parse", "HEAD")
    if found["commit"] and _git("diff", "--name-only", found["commit"], "--", *CODE):
        found["code"] = "edited"
    found["experiment"] = os.environ.get("DVC_EXP_NAME", "")
    return {name: value for name, value in found.items() if value}


def _git(*arguments: str) -> str:
    """Empty if there is no git, no repository or no commit."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
