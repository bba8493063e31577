"""One figure of every claim's effect, with its interval, its margin and the paper's figure."""

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.reporting.plotting import GREY, panels, shared_legend
from lpcsm.reporting.rules import CONTRADICTED, INCONCLUSIVE, NEGLIGIBLE, SUPPORTED

COLOURS = {SUPPORTED: "tab:green", CONTRADICTED: "tab:red", NEGLIGIBLE: "C0", INCONCLUSIVE: GREY}
LINEAR_UP_TO = 1  # Percent. The paper's effects are up to a hundred times ours.
TICKS = (-20, -5, -2, -1, -0.5, 0, 0.5, 1, 2, 5, 20)


def effects_figure(claims: pd.DataFrame) -> Figure:
    """Signs are turned so that every claim points to the right."""
    figure, (axes,) = panels(1, height=1.6 + 0.33 * len(claims))
    for row, claim in enumerate(claims.itertuples()):
        scale, colour = 100 * claim.expected_sign, COLOURS[claim.verdict]
        margin = 100 * claim.margin_share
        axes.barh(row, 2 * margin, 0.7, -margin, color="#e8eaee", label="the margin")
        axes.plot([scale * claim.share_low, scale * claim.share_high], [row] * 2, color=colour)
        axes.plot(scale * claim.share, row, "o", color=colour, markersize=5)
        axes.plot(scale * claim.paper_share, row, "D", color="darkorange", label="the paper's")
        place = {"xycoords": ("axes fraction", "data"), "va": "center"}
        axes.annotate(claim.verdict, (1.01, row), color=colour, **place)  # type: ignore[arg-type]
    axes.plot([], [], "o-", color=GREY, markersize=5, label="ours, with its 95% interval")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xscale("symlog", linthresh=LINEAR_UP_TO)
    low, high = axes.get_xlim()
    axes.set_xticks(TICKS, [f"{tick:g}%".replace("-", "−") for tick in TICKS])
    axes.minorticks_off()
    axes.set(xlim=(min(low, -1.2), max(1.3 * high, 1.2)), ylim=(len(claims) - 0.4, -0.6))
    axes.set_yticks(range(len(claims)), claims.claim)
    axes.set_xlabel("share of the control's loss; right is as claimed (logarithmic past 1%)")
    shared_legend(figure)
    return figure
