"""`lpcsm init`."""

import shutil
import subprocess
from pathlib import Path

from lpcsm.files import new_folder
from lpcsm.mirror import MIRROR, PACKAGE

FILES = (".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore")
FIRST_STAGES = f"""stages:
  library:
    desc: Copy the installed lpcsm, so that stages can depend on its files; edits to it are undone
    cmd: python -m lpcsm.mirror
    always_changed: true
    outs:
      - {MIRROR.as_posix()}: {{cache: false, persist: true}}

  check:
    deps: [{MIRROR.as_posix()}]
"""


def run(folder: Path) -> None:
    # A wheel carries the repository's own files; an editable install has the repository itself.
    template = PACKAGE / "template" if (PACKAGE / "template").exists() else PACKAGE.parents[1]
    stages = (template / "dvc.yaml").read_text(encoding="utf-8")
    stages = stages.replace("src/lpcsm", MIRROR.as_posix())
    with new_folder(folder) as study:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(template / "pipeline", study / "pipeline", ignore=ignore)
        (study / ".dvc").mkdir()
        for name in FILES:
            shutil.copyfile(template / name, study / name)
        shutil.copyfile(template / "pipeline/presets/quick.yaml", study / "params.yaml")
        (study / "dvc.yaml").write_text(
            stages.replace("stages:\n  check:\n", FIRST_STAGES), "utf-8"
        )
    # Status 1 means that a repository around the folder will track it, and DVC can use that one.
    asked = ["git", "-C", str(folder), "check-ignore", "--quiet", "dvc.yaml"]
    if subprocess.run(asked, capture_output=True).returncode != 1:
        subprocess.run(["git", "init", "--quiet", folder], check=True)
    print(f"{folder} is a study with the quick preset. Run `lpcsm repro` or `dvc repro` there.")
