"""Find the study that a command is run in."""

import os
import sys
from pathlib import Path

from lpcsm.config.base import read_yaml, validate
from lpcsm.config.tracking import Tracking
from lpcsm.errors import InputError


def find_study() -> Path:
    """Its root, from anywhere below that."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").exists() and (folder / "pipeline").is_dir():
            return folder
    raise InputError("this folder is not inside a study; `lpcsm init FOLDER` makes one")


def tracking_here() -> tuple[Path, Tracking]:
    """Where MLflow's store is, and its settings: the study's, or outside one, this folder's."""
    try:
        root = find_study()
    except InputError:
        return Path.cwd(), Tracking()
    return root, validate(Tracking, read_yaml(root / "params.yaml").get("tracking", {}), "tracking")


def enter_study() -> None:
    os.chdir(find_study())
    # Stages call `python`, which must be this one whether or not its environment is active.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
