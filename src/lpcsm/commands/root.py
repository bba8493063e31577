"""Find the study that a command is run in."""

import os
from pathlib import Path

from lpcsm.errors import InputError


def enter_study() -> None:
    """Make the study's root the working folder, from anywhere below it."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").exists() and (folder / "pipeline").is_dir():
            os.chdir(folder)
            return
    raise InputError("this folder is not inside a study: none above it has dvc.yaml and pipeline/")
