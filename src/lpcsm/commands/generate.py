"""`lpcsm generate`."""

from pathlib import Path
from typing import Any

from lpcsm.commands.inputs import open_model, read_text
from lpcsm.inference.generation import generate


def run(
    checkpoint: str,
    device: str,
    threads: int | None,
    text: str,
    file: Path | None,
    **sampling: Any,
) -> None:
    prompt = read_text(text, file)
    pieces = generate(open_model(checkpoint, device, threads), prompt, **sampling)
    print(text, end="", flush=True)
    for piece in pieces:
        print(piece, end="", flush=True)
    print()
