"""The report on the Continuum Memory System in a language model."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.layout import BASE
from lpcsm.reporting.frontier import frontier_loss
from lpcsm.reporting.markup import number, table, with_interval
from lpcsm.reporting.plotting import GREY, embed, gap_axis, panels, shared_legend
from lpcsm.reporting.statistics import t_interval
from lpcsm.reporting.tables import Tables, select
from lpcsm.results import Results

KINDS = {"single": "Any single period", "cms": "CMS: all periods together", "replay": "Replay"}


def continual_section(results: Results, tables: Tables, folder: Path) -> list[str]:
    if "math_development_loss" not in tables.continual:
        return []
    params = results["continual"][0]["about"]["params"]
    config, tries = params["cms.continual"], tables.continual.groupby(["kind", "seed"]).size()
    losses = {kind: frontier_loss(tables.continual, kind) for kind in KINDS if kind in tries}
    share = config["replay_share"]
    replay = f" Replay takes the shortest period, with {share:.0%} of its rows from general text."
    rows = [
        [
            KINDS[kind],
            tries[kind].max(),
            number(losses[kind].mean()),
            with_interval(t_interval(losses[kind] - losses["single"])) if kind != "single" else "",
        ]
        for kind in losses
    ]
    return [
        "## Forgetting: from general text to mathematics",
        f"Every arm starts from stage A's `{BASE}`, with its feed-forward layers cut into "
        f"{len(config['periods'])} levels and all else frozen, and reads the same "
        f"{int(params['train.continual']['tokens']):,} tokens of mathematics. An arm gives all "
        f"levels one period, or each its own (CMS).{replay * ('replay' in losses)} "
        "A line is one arm over its sweep of learning rates, as means over seeds; nearer the lower "
        "left is better.",
        embed(_frontier(tables.continual), folder, "continual", "General against mathematics loss"),
        table(["Arms", "Tries", "Frontier loss", "Difference from single periods (95%)"], rows),
    ]


def _frontier(continual: pd.DataFrame) -> Figure:
    means = continual.groupby(["arm", "lr"], sort=False)[["math_loss", "general_loss"]].mean()
    start = means.loc["start"].iloc[0]
    figure, (axes,) = panels(1, height=5)
    for arm, points in means.drop("start").groupby("arm", sort=False):
        style = {"cms": "o-", "replay": "s:"}.get(arm, ".--")
        axes.plot(
            points.math_loss, points.general_loss, style, label=arm.replace("single_", "period ")
        )
    axes.plot(start.math_loss, start.general_loss, "k*", markersize=10, label="start")
    # The highest rates can wreck a model, and would squeeze the frontier into a corner.
    best = means.loc[means.math_loss.idxmin()]
    wide, tall = start.math_loss - best.math_loss, best.general_loss - start.general_loss
    if wide > 0 and tall > 0:
        axes.set_xlim(best.math_loss - 0.05 * wide, start.math_loss + 0.05 * wide)
        axes.set_ylim(top=min(axes.get_ylim()[1], start.general_loss + 2 * tall))
        axes.set_ylim(bottom=means.general_loss.min() - 0.1 * tall)
    axes.set(xlabel="final mathematics loss (nats)", ylabel="final general loss (nats)")
    shared_legend(figure)
    return figure


def adapt_section(results: Results, tables: Tables, folder: Path) -> list[str]:
    if tables.adapt.empty:
        return ["## Test-time training", "No document was long enough."] * bool(results["adapt"])
    rows = []
    for (stage, variant), model in tables.adapt.groupby(["stage", "variant"], sort=False):
        plain = select(model, levels=0).set_index("seed")
        for (levels, periods), arm in model.groupby(["levels", "periods"], sort=False):
            change = t_interval(arm.set_index("seed").loss - plain.loss)
            rates = ", ".join(number(rate, "g") if rate else "none" for rate in arm.rate.unique())
            cells = [
                rates,
                with_interval(change),
                f"{arm.seconds.sum() / plain.seconds.sum():.1f}×",
            ]
            rows.append(
                [f"{stage}: `{variant}`", levels, periods, number(arm.loss.mean())]
                + (cells if levels else ["", "", ""])
            )
    first = tables.adapt.iloc[0]
    return [
        "## Test-time training",
        f"The first {first.tokens:,} tokens of {first.documents} held-out mathematics documents, "
        "of a corpus that these models were not trained on. Each piece is scored and only then "
        "learned from, by a copy of the feed-forward levels that belongs to that document. Unless "
        "it is stated, each model's rate is chosen on development documents, and may be none."
        + (
            " In the meta stage, `adapting` was trained through such updates, and `control` on "
            "the same batches without them."
        )
        * bool((tables.adapt.stage == "meta").any()),
        table(
            [
                "Model",
                "Levels",
                "Periods",
                "Loss",
                "Rate",
                "Difference from not adapting (95%)",
                "Time",
            ],
            rows,
        ),
        embed(_gains(tables.adapt_positions), folder, "adapt", "What adapting gains, by position"),
    ]


def _gains(positions: pd.DataFrame) -> Figure:
    models = positions.groupby(["stage", "variant"], sort=False)
    figure, all_axes = panels(len(models), columns=2)
    for axes, ((stage, variant), model) in zip(all_axes, models, strict=True):
        losses = model.pivot_table("loss", "position", "periods", sort=False)
        for index, periods in enumerate(positions.periods.unique()[1:]):
            if periods in losses:
                change = losses[periods] - losses["none"]
                axes.plot(change, "o-", color=f"C{index}", label=f"periods {periods}")
        axes.axhline(0, color=GREY, linewidth=1)
        gap_axis(axes, model.position)
        axes.set(title=f"{stage}: {variant}", xlabel="position (the end of each bin)")
        axes.set_ylabel("difference from not adapting (nats)")
    shared_legend(figure)
    return figure
