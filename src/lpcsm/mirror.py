"""`python -m lpcsm.mirror` copies the installed library into a study that `lpcsm init` made.

DVC can depend only on files of the study. The stages run this copy, which is what it hashes.
"""

import shutil
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
MIRROR = Path("data/library/lpcsm")


def _modules(folder: Path) -> dict[Path, bytes]:
    paths = (path.relative_to(folder) for path in folder.rglob("*.py"))
    return {path: (folder / path).read_bytes() for path in paths if path.parts[0] != "template"}


if __name__ == "__main__" and (installed := _modules(PACKAGE)) != _modules(MIRROR):
    shutil.rmtree(MIRROR, ignore_errors=True)
    for path, code in installed.items():
        (MIRROR / path).parent.mkdir(parents=True, exist_ok=True)
        (MIRROR / path).write_bytes(code)
