"""`lpcsm probe`."""

import json
from typing import Any

from lpcsm.commands.inputs import open_documents, open_model
from lpcsm.inference.probing import probe
from lpcsm.reporting.markup import table
from lpcsm.reporting.statistics import wilson_interval
from lpcsm.runtime.device import explain_memory


def run(
    checkpoint: str, device: str, threads: int | None, filler: str, as_json: bool, **asked: Any
) -> None:
    model = open_model(checkpoint, device, threads)
    with explain_memory("Try shorter --gaps"):
        rows = probe(model, open_documents(filler), **asked)
    if as_json:
        print(json.dumps(rows))
        return
    header = ["Condition", "Identifiers", "Gap", "Exact (95%)", "Key CE", "Control's"]
    print(table(header, map(_cells, rows), aligned=True))
    reach = model.attention_reach
    reach_in_words = "everything" if reach is None else f"{reach:,} tokens"
    print(
        f"\nAttention reaches {reach_in_words}; the model was trained on rows of "
        f"{model.trained_length:,}. Cells that cannot fit are left out."
    )


def _cells(row: dict[str, Any]) -> list[object]:
    exact = "{:.1%} ({:.1%} to {:.1%})".format(*wilson_interval(row["exact_match"], row["prompts"]))
    losses = (f"{row[name]:.3f}" for name in ("key_ce", "control_ce"))
    return [row["condition"], row["identifiers"], f"{row['gap']:,}", exact, *losses]
