"""The benchmark's table and plot."""

from pathlib import Path

import pandas as pd

from lpcsm.benchmark.measure import LIBRARY_MODELS
from lpcsm.reporting.markup import number, table
from lpcsm.reporting.plotting import gap_axis, panels, shared_legend
from lpcsm.reporting.tables import BASELINES

COLUMNS = {
    "length": ("Length", ",.0f"),
    "parameters": ("Parameters", ",.0f"),
    "train_tokens_per_second": ("Training tok/s", ",.0f"),
    "train_ratio": ("× transformer", ".2f"),
    "fastest_ratio": ("× fastest baseline", ".2f"),
    "peak_megabytes": ("Peak MB", ",.0f"),
    "utilisation": ("Utilisation", ".0%"),
    "compile_seconds": ("Compile s", ".1f"),
    "prefill_tokens_per_second": ("Prefill tok/s", ",.0f"),
    "decode_tokens_per_second": ("Decode tok/s", ",.0f"),
    "state_megabytes": ("State MB", ",.3f"),
}
PLOTTED = (
    "train_tokens_per_second",
    "peak_megabytes",
    "prefill_tokens_per_second",
    "decode_tokens_per_second",
)


def tabulate(rows: list[dict]) -> pd.DataFrame:
    """A measure that ran out of memory is left as NaN."""
    frame = pd.DataFrame(rows).reindex(columns=["model", *COLUMNS])
    transformer = frame[frame.model == "transformer"].set_index("length").train_tokens_per_second
    baselines = frame[frame.model.isin([*BASELINES, *LIBRARY_MODELS])]
    fastest = baselines.groupby("length").train_tokens_per_second.max()
    return frame.assign(
        train_ratio=frame.train_tokens_per_second / frame.length.map(transformer),
        fastest_ratio=frame.train_tokens_per_second / frame.length.map(fastest),
    )


def as_markdown(frame: pd.DataFrame) -> str:
    rows = [
        [row["model"], *(number(row[name], spec) for name, (_, spec) in COLUMNS.items())]
        for _, row in frame.iterrows()
    ]
    return table(["Model", *(title for title, _ in COLUMNS.values())], rows, aligned=True)


def plot(frame: pd.DataFrame, path: Path) -> None:
    figure, all_axes = panels(len(PLOTTED), columns=2)
    for axes, measure in zip(all_axes, PLOTTED, strict=True):
        for model, rows in frame.groupby("model", sort=False):
            axes.plot(rows.length, rows[measure], "o-", label=model)
        gap_axis(axes, frame.length)
        axes.set(xlabel="length (tokens)", ylabel=COLUMNS[measure][0], ylim=(0, None))
    shared_legend(figure)
    figure.savefig(path, dpi=120)
