"""The report on pretrained models, which give our own figures a scale."""

import pandas as pd

from lpcsm.layout import FIXED_ARM, ROUTES
from lpcsm.reporting.markup import escape, number, table
from lpcsm.reporting.tables import Tables, select
from lpcsm.results import Results


def references_section(results: Results, tables: Tables) -> list[str]:
    if tables.references.empty:
        return []
    about = {each["about"]["variant"]: each["about"]["params"] for each in results["reference"]}
    sources = "; ".join(f"`{name}` is {describe_source(of)}" for name, of in about.items())
    sizes = tables.runs.groupby("variant").parameters.max().to_dict()
    sizes |= {f"{name} (pretrained)": params["parameters"] for name, params in about.items()}

    continued = {*select(tables.runs, stage="b").variant} - {FIXED_ARM}
    ours = tables.runs[tables.runs.stage.isin([*"abc"]) & tables.runs.variant.isin(continued)]
    bits = _with_references(ours, tables.references).pivot_table(
        "bits_per_byte", "variant", "corpus", sort=False
    )
    bits = bits.reindex(columns=[ROUTES[stage] for stage in "abc"])
    probed = _with_references(select(tables.probe, stage="recall"), tables.reference_probe)
    asked = select(probed, condition="standard", identifiers=1)
    asked = asked[asked.gap.isin(tables.reference_probe.gap)]
    return [
        "## Pretrained models",
        f"{sources}. Each is scored on the very passages that our models predict after stages A, "
        "B and C, and starts afresh where they do. Bits per byte can be compared across "
        "tokenizers. A pretrained model may have met these texts in its own training.",
        table(
            ["Model", "Parameters", *(f"Bits per byte: {corpus}" for corpus in bits)],
            [[escape(name), f"{sizes[name]:,}", *map(number, of)] for name, of in bits.iterrows()],
        ),
        "Exact recall of a code, and in brackets the gain over the control in nats, with its 95% "
        "interval over prompts. Our models were trained to recall, and the pretrained ones were "
        "not. Gaps count each model's own tokens, and a pretrained model sees only its context.",
        _recall_table(asked),
    ]


def describe_source(params: dict) -> str:
    revision = f" at `{params['revision'][:7]}`" if params["revision"] else ""
    return f"{escape(params['source'])}{revision}, with a context of {params['context']:,} tokens"


def _with_references(ours: pd.DataFrame, references: pd.DataFrame) -> pd.DataFrame:
    named = references.assign(variant=references.variant + " (pretrained)")
    return pd.concat([rows for rows in (ours, named) if not rows.empty] or [named])


def _recall_table(asked: pd.DataFrame) -> str:
    measures = ["exact_match", "gain", "gain_high", "state_bytes"]
    means = asked.groupby(["variant", "gap"], sort=False)[measures].mean()
    cells = {
        key: f"{x.exact_match:.0%} ({number(x.gain, '+.2f')} ± {x.gain_high - x.gain:.2f})"
        for key, x in means.iterrows()
    }
    gaps = sorted(asked.gap.unique())
    rows = [
        [
            escape(name),
            *(cells.get((name, gap), "") for gap in gaps),
            f"{means.state_bytes[name].max() / 1000:,.0f} kB",
        ]
        for name in asked.variant.unique()
    ]
    return table(["Model", *(f"Gap {gap:,}" for gap in gaps), "Largest state"], rows)
