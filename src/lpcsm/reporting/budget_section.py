"""The report on how stage A's effects depend on its budget."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from lpcsm.layout import BASE, SHORT_A
from lpcsm.reporting.budgets import Contrast, Trend
from lpcsm.reporting.markup import number, table, with_interval
from lpcsm.reporting.plotting import GREY, colours, embed, panels
from lpcsm.reporting.tables import Tables, select


def budget_section(tables: Tables, trends: dict[Contrast, Trend], folder: Path) -> list[str]:
    if not trends:
        return []
    budgets = [int(select(tables.runs, stage=stage).tokens.max()) for stage in (SHORT_A, "a")]
    rows = [
        [
            _title(contrast, "`"),
            *map(with_interval, (trend.short, trend.long, trend.change)),
            number(trend.p_adjusted),
            trend.word,
        ]
        for contrast, trend in trends.items()
    ]
    header = ["Variant", *(f"{n:,} tokens" for n in budgets), "Change", "Adjusted p", "The effect"]
    figure = _by_budget(trends, budgets, colours(tables.runs.variant))
    return [
        "## Stage A at two budgets",
        f"Each variant's difference from `{BASE}` in held-out loss, with 95% intervals. Each "
        "budget is a run of its own, with its own decay of the learning rate, and verdicts are the "
        "larger one's. An effect shrinks or grows only if its change, paired by seed, passes a "
        "t-test with Holm's correction for the rows of this table.",
        table(header, rows),
        embed(figure, folder, "budgets", "Each effect against the budget"),
    ]


def _title(contrast: Contrast, quote: str = "") -> str:
    variant, control = (f"{quote}{name}{quote}" for name in contrast[:2])
    is_usual = contrast == Contrast(contrast.variant)
    return variant if is_usual else f"{variant} against {control}, in {contrast.measure}"


def _by_budget(trends: dict[Contrast, Trend], budgets: list[int], colour: dict[str, str]) -> Figure:
    figure, all_axes = panels(len(trends), columns=5, height=2.4)
    for axes, (contrast, trend) in zip(all_axes, trends.items(), strict=True):
        means, lows, highs = zip(trend.short, trend.long, strict=True)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(budgets, means, "o-", color=colour[contrast.variant])
        axes.vlines(budgets, lows, highs, color=colour[contrast.variant])
        axes.set(xscale="log", xmargin=0.2)
        axes.set_title(_title(contrast), fontsize="medium")
        axes.set_xticks(budgets, [EngFormatter(sep="")(float(f"{n:.3g}")) for n in budgets])
        axes.minorticks_off()
    figure.supxlabel("tokens in stage A", fontsize="medium")
    figure.supylabel(f"difference from {BASE} (nats; 95%)", fontsize="medium")
    return figure
