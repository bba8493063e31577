"""`lpcsm eval`."""

import json
from itertools import islice
from typing import Any

from lpcsm.commands.inputs import open_documents, open_model
from lpcsm.inference.scoring import evaluate
from lpcsm.runtime.device import explain_memory


def run(
    checkpoint: str,
    device: str,
    threads: int | None,
    source: str,
    text_field: str,
    text_unit: str,
    limit: int | None,
    as_json: bool,
    **settings: Any,
) -> None:
    documents = islice(open_documents(source, text_field, text_unit), limit)
    with explain_memory("Try --device cpu"):
        score = evaluate(open_model(checkpoint, device, threads), documents, **settings)
    if as_json:
        print(json.dumps(score._asdict()))
        return
    print(
        f"loss {score.loss:.4f} nats a token, {score.bits_per_byte:.4f} bits per byte "
        f"(documents: {score.documents:,}, tokens: {score.tokens:,})"
    )
