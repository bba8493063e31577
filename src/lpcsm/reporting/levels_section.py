"""The report on Nested Learning's levels, and on what one period can and cannot do."""

import textwrap
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.config.model import ModelConfig
from lpcsm.config.train import OptimizerConfig
from lpcsm.layout import BASE
from lpcsm.nested.ladder import describe_period, ladder
from lpcsm.nested.levels import Component
from lpcsm.reporting.markup import number, table
from lpcsm.reporting.plotting import GREY, embed, panels, shared_legend
from lpcsm.reporting.tables import Tables, select
from lpcsm.results import Results

MEASURES = {"forgetting": "Forgetting", "second_error": "Error on the second map"}


def levels_section(results: Results, tables: Tables, folder: Path) -> list[str]:
    return [
        "## Levels",
        "Nested Learning orders a model's parts, its optimizers included, by how often they are "
        "updated. At one frequency, a part that is computed from another is the slower.",
        embed(_ladders(results), folder, "levels", "The levels of each model"),
        *(_tradeoff_section(results, tables, folder) if results["tradeoff"] else []),
    ]


def _tradeoff_section(results: Results, tables: Tables, folder: Path) -> list[str]:
    means = tables.tradeoff.groupby(["slowed_by", "factor"])[list(MEASURES)].mean()
    by_period, cadence = means.loc["period"], results["tradeoff"][0]["cadence"]
    return [
        "### One period is plastic or stable",
        "A 16 × 16 linear memory learns one random map from 300 inputs and then another, with a "
        "step on the mean gradient once a period. Forgetting is the rise in the first map's error. "
        f"Figures are means over {tables.tradeoff.seed.nunique()} seeds. Dividing the learning "
        "rate does nearly what lengthening the period does, and a memory that forgets nothing has "
        "learned little: so `continual` compares final losses on both tasks, over many rates.",
        table(
            ["Period", *by_period.index.map(str)],
            [[title, *map(number, by_period[name])] for name, title in MEASURES.items()],
        ),
        embed(_tradeoff(means), folder, "tradeoff", "Forgetting against error on the second map"),
        f"The levels of a tiny model, watched over {cadence[0]['steps']} real training steps:",
        table(
            ["Period (steps)", "Updates", "Distance moved"],
            [[row["period"], row["updates"], number(row["moved"])] for row in cadence],
        ),
    ]


def _ladders(results: Results) -> Figure:
    ladders: dict[str, list[list[Component]]] = {}
    for about in (result["about"] for result in results["train"]):
        params, model = about["params"], ModelConfig(**about["params"]["model"])
        shown = about["variant"] in (BASE, "transformer") or len(model.cms_periods) > 1
        if about["stage"] == "a" and shown:
            optimizer = OptimizerConfig(**params["optimizer"])
            ladders[about["variant"]] = ladder(model, optimizer, params["train"]["batch_tokens"])
    heights = [len(levels) + 1 for levels in ladders.values()]
    figure = Figure((10, 0.4 + 0.3 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(ladders), squeeze=False, height_ratios=heights)
    for axes, (variant, levels) in zip(grid[:, 0], ladders.items(), strict=True):
        rungs = range(1, len(levels) + 1)
        axes.plot([0] * len(levels), rungs, "o-", color="tab:blue")
        for rung, level in zip(rungs, levels, strict=True):
            names = ", ".join(component.name for component in level)
            axes.text(0.02, rung, textwrap.fill(names, 130), va="center", fontsize=8)
        labels = [describe_period(level[0].frequency) for level in levels]
        axes.set_yticks(
            rungs, [f"{a}   {n}" for n, a in zip(rungs, labels, strict=True)], color=GREY
        )
        axes.set(xlim=(-0.01, 1), ylim=(len(levels) + 0.5, 0.5), xticks=[], frame_on=False)
        axes.tick_params(length=0, labelsize=9)
        axes.set_title(variant, loc="left")
    return figure


def _tradeoff(means: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1)
    styles = {
        "period": ("o-", "period C (as marked), rate 1"),
        "rate": ("x--", "period 1, rate 1/C"),
    }
    for slowed_by, (style, label) in styles.items():
        points = select(means.reset_index(), slowed_by=slowed_by)
        axes.plot(points.second_error, points.forgetting, style, label=label)
    for factor, point in means.loc["period"].iterrows():
        place = (point.second_error, point.forgetting)
        axes.annotate(str(factor), place, xytext=(5, 5), textcoords="offset points", fontsize=8)
    axes.set(xlabel="error on the second map", ylabel="forgetting of the first")
    axes.margins(0.1)
    shared_legend(figure)
    return figure
