"""What all figures share."""

from collections.abc import Iterable
from itertools import cycle, pairwise
from pathlib import Path

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

GREY = "#6b7280"
REACH = "reach without memory"  # Of attention, or of a recurrent mixer's convolution.


def panels(count: int, columns: int = 3, height: float = 3.4) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((10 if columns > 1 else 8, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def colours(variants: Iterable[str]) -> dict[str, str]:
    """The same variant has the same colour in every figure, given the same `variants`."""
    palette = [*TABLEAU_COLORS, "black", "gold", "navy", "lime", "teal", "maroon"]
    return dict(zip(dict.fromkeys(variants), cycle(palette), strict=False))


def plot_curve(axes: Axes, curves: pd.DataFrame, measure: str, **style: object) -> None:
    """The mean over seeds by tokens read, in a band from the lowest seed to the highest."""
    points = curves.dropna(subset=measure).groupby("tokens")[measure].agg(["mean", "min", "max"])
    (line,) = axes.plot(points.index, points["mean"], linewidth=1.4)
    line.update(style)
    axes.fill_between(points.index, points["min"], points["max"], color=line.get_color(),
                      alpha=0.15, linewidth=0)  # fmt: skip
    axes.set_xlabel("tokens")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def gap_axis(axes: Axes, gaps: Iterable[int]) -> None:
    gaps = sorted(set(gaps))
    axes.set_xscale("log", base=2)
    is_crowded = len(gaps) > 3 or any(right < 4 * left for left, right in pairwise(gaps))
    axes.set_xticks(gaps, [f"{gap:,}" for gap in gaps], rotation=60 * is_crowded)
    axes.minorticks_off()
    axes.set_xlabel("gap (tokens)")


def mark_reach(axes: Axes, probe: pd.DataFrame) -> None:
    """One model's reach; full attention has none."""
    for reach in probe.attention_reach.dropna().unique():
        axes.axvline(reach, color=GREY, linestyle=":", label=REACH)


def shared_legend(figure: Figure) -> None:
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = 5 if figure.get_figwidth() > 8 else 4
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
    )


def embed(figure: Figure, folder: Path, name: str, description: str) -> str:
    """Save the figure, and return the Markdown that shows it."""
    figure.savefig(folder / "figures" / f"{name}.png", dpi=120, metadata={"Software": None})
    return f"![{description}](figures/{name}.png)"
