"""Find the study that a command is run in."""

import os
import sys
from pathlib import Path

from lpcsm.errors import InputError


def find_study() -> Path:
    """Its root, from anywhere below that."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").exists() and (folder / "pipeline").is_dir():
            return folder
    raise InputError("this folder is not inside a study; `lpcsm init FOLDER` makes one")


def enter_study() -> None:
    os.chdir(find_study())
    # Stages call `python`, which must be this one whether or not its environment is active.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
