"""`lpcsm inspect`."""

from pathlib import Path

from lpcsm.commands.inputs import open_model, read_text
from lpcsm.errors import InputError
from lpcsm.files import write_whole
from lpcsm.inference.inspection import inspection_page
from lpcsm.inference.loading import require_ours


def run(
    checkpoint: str, device: str, threads: int | None, text: str, file: Path | None, out: Path
) -> None:
    if out.suffix.lower() not in (".html", ".htm") or (file and out.resolve() == file.resolve()):
        raise InputError(f"--out should name an .html file that is not the input: {out}")
    model = require_ours(open_model(checkpoint, device, threads), "inspect")
    write_whole(
        out, inspection_page(model, read_text(text, file), checkpoint).encode(errors="replace")
    )
    print(f"Open {out.resolve().as_uri()}")
