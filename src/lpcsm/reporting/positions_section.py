"""The report on loss by position: does a model gain from having read more?"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.layout import BASE
from lpcsm.reporting.markup import number, table, with_interval
from lpcsm.reporting.plotting import GREY, colours, embed, gap_axis, panels, shared_legend
from lpcsm.reporting.statistics import t_interval
from lpcsm.reporting.tables import Tables, select

OPENING = 256  # Tokens, in which there is little past to gain from.


def positions_section(tables: Tables, folder: Path) -> list[str]:
    positions = select(tables.positions, stage="c")
    if BASE not in set(positions.variant):
        return []
    last = positions[positions.position == positions.position.max()]
    opening = positions[positions.position <= OPENING]
    spans = {
        f"First {opening.position.max():,} tokens": _by_seed(opening),
        f"Past {(last.position - last.tokens).max():,}": _by_seed(last),
    }
    rows = [
        [f"`{variant}`", *(cell for losses in spans.values() for cell in _cells(losses, variant))]
        for variant in positions.variant.unique()
    ]
    header = [title for span in spans for title in (span, f"Difference from `{BASE}` (95%)")]
    figure = _differences(positions, colours(tables.runs.variant))
    return [
        "## Long documents",
        f"Held-out loss after stage C, with no episodes, in the first {last.position.max():,} "
        f"tokens of {positions.documents.max()} documents. Full attention gets rescaled rotary "
        "positions; starting afresh every row, it would have about its loss in stage C's table.",
        table(["Variant", *header], rows),
        embed(figure, folder, "positions", "Loss by position"),
    ]


def _by_seed(bins: pd.DataFrame) -> pd.DataFrame:
    """The mean loss over the tokens of some bins, with a column for each variant."""
    totals = bins.assign(loss=bins.loss * bins.tokens).groupby(["seed", "variant"])
    return (totals.loss.sum() / totals.tokens.sum()).unstack()


def _cells(losses: pd.DataFrame, variant: str) -> list[str]:
    difference = t_interval((losses[variant] - losses[BASE]).dropna())
    return [number(losses[variant].mean()), with_interval(difference, "+.3f") * (variant != BASE)]


def _differences(positions: pd.DataFrame, colour: dict[str, str]) -> Figure:
    losses = positions.pivot_table("loss", ["position", "seed"], "variant", sort=False)
    paired = losses.sub(losses.pop(BASE), axis=0).groupby("position").mean()
    figure, (axes,) = panels(1, height=4.5)
    axes.axhline(0, color=GREY, linewidth=1, label=BASE)
    for variant in paired:
        axes.plot(paired[variant], ".-", label=variant, color=colour[variant])
    gap_axis(axes, positions.position)
    axes.set(xlabel="position (the end of each bin)", ylabel=f"difference from {BASE} (nats)")
    shared_legend(figure)
    return figure
