"""`lpcsm init`."""

import shutil
import subprocess
from pathlib import Path

from lpcsm.files import new_folder
from lpcsm.plugins import PACKAGE
from lpcsm.presets import render

FILES = (".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", "dvc.yaml")
VERDICTS = "reports/published/quick/claims.csv"  # The preset `desk` is compared with these.


def run(folder: Path) -> None:
    # A wheel carries the repository's own files; an editable install has the repository itself.
    template = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parents[1]
    with new_folder(folder) as study:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(template / "pipeline", study / "pipeline", ignore=ignore)
        for name in (*FILES, VERDICTS):
            (study / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(template / name, study / name)
        (study / "params.yaml").write_text(render(study / "pipeline/presets/quick.yaml"), "utf-8")
    # Status 1 means that a repository around the folder will track it, and DVC can use that one.
    asked = ["git", "-C", str(folder), "check-ignore", "--quiet", "dvc.yaml"]
    if subprocess.run(asked, capture_output=True).returncode != 1:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
    print(f"{folder} is a study with the quick preset. Run `lpcsm repro` or `dvc repro` there.")
