"""`lpcsm export`."""

from importlib.util import find_spec
from pathlib import Path

from lpcsm.errors import InputError
from lpcsm.files import new_folder
from lpcsm.inference.loading import load


def run(checkpoint: Path, folder: Path) -> None:
    if not find_spec("transformers"):
        raise InputError("exporting needs transformers: install lpcsm with its `hf` extra")
    from lpcsm.hf.export import export  # Imported late: transformers is optional.

    model = load(checkpoint)
    with new_folder(folder) as aside:
        export(model, aside)
    print(f"Load {folder} with trust_remote_code=True, wherever lpcsm is installed.")
