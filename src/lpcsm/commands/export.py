"""`lpcsm export`."""

from pathlib import Path

from lpcsm.files import new_folder
from lpcsm.hf.names import require_transformers
from lpcsm.inference.loading import load, require_ours


def run(checkpoint: Path, folder: Path) -> None:
    require_transformers("exporting")
    from lpcsm.hf.export import export  # Imported late: transformers is optional.

    model = require_ours(load(checkpoint), "export")
    with new_folder(folder) as aside:
        export(model, aside)
    print(f"Load {folder} with trust_remote_code=True, wherever lpcsm is installed.")
