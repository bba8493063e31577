"""The report on the models that were trained to recall."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from lpcsm.config.episodes import Episodes
from lpcsm.reporting.markup import number, table
from lpcsm.reporting.plotting import (
    GREY,
    REACH,
    colours,
    embed,
    gap_axis,
    mark_reach,
    panels,
    shared_legend,
)
from lpcsm.reporting.tables import Tables, select
from lpcsm.reporting.training_section import loss_table
from lpcsm.results import Results

CONDITIONS = {
    "standard": "as trained",
    "wiped": "slow memory wiped",
    "unseen_phrasing": "unseen phrasing",
    "reassigned": "reassigned",
}


def recall_section(results: Results, tables: Tables, folder: Path) -> list[str]:
    probe, colour = select(tables.probe, stage="recall"), colours(tables.runs.variant)
    if probe.empty:
        return []
    standard, single = select(probe, condition="standard"), select(probe, identifiers=1)
    seeds = probe.seed.nunique()
    blocks = [
        "## Recall, once trained for",
        "After stage C, each model reads the same long documents with the same identifier episodes "
        "mixed in. This stage is ours, not the paper's. The probe's names, identifiers and filler "
        f"occur in no training text. A point is {probe.prompts.max():,} prompts, over {seeds} "
        f"seed{'s' * (seeds > 1)}; exact means all six symbols. Past its trained length, full "
        "attention gets rescaled rotary positions. The losses are on text with no episodes.",
        *_answer_weights(results),
        loss_table(select(tables.runs, stage="recall")),
        "Exact recall by gap and by how many identifiers were stated. A cell is blank where the "
        "other statements cannot fit in the gap.",
        embed(
            _heat_maps(standard), folder, "recall_heat_maps", "Exact recall by gap and identifiers"
        ),
        "With one identifier: with the slow memory wiped just before the question, in a phrasing "
        "never trained on, and after an earlier identifier for the same name. Bars are 95% Wilson "
        "intervals over the prompts.",
        embed(_conditions(single), folder, "recall_conditions", "Exact recall by condition"),
        _conditions_table(single),
        "What a model carries when it is asked, for one sequence: a point for each gap.",
        embed(
            _state_sizes(select(standard, identifiers=1), colour),
            folder,
            "recall_state",
            "Recall against state size",
        ),
    ]
    if tables.positions.empty:
        return [*blocks, "No held-out document is long enough to score by position."]
    return [
        *blocks,
        f"Held-out loss by position, in the openings of {tables.positions.documents.max()} long "
        "documents. Each bin is other text, so compare the lines with each other.",
        embed(_positions(tables.positions, probe, colour), folder, "positions", "Loss by position"),
    ]


def _answer_weights(results: Results) -> list[str]:
    weights = {}
    for about in (r["about"] for r in results["train"] if r["about"]["stage"] == "recall"):
        episodes, variant = Episodes(**about["params"]["recall.episodes"]), about["variant"]
        stated = episodes.answer_weight_of(variant)
        weights[variant] = about["params"].get("tuned", {}).get("answer_weight", stated)
    listed = ", ".join(f"{weight:g} for `{variant}`" for variant, weight in weights.items())
    first = f" At first, all get {episodes.head_start:g} more." if episodes.head_start else ""
    return [f"Where text weighs 1 in the loss, an answer's tokens weigh {listed}.{first}"]


def _conditions_table(probe: pd.DataFrame) -> str:
    shares = probe.pivot_table("exact_match", ["variant", "condition"], "gap", sort=False)
    rows = [
        [f"`{variant}`", CONDITIONS[condition], *(number(share, ".1%") for share in shares_by_gap)]
        for (variant, condition), shares_by_gap in shares.iterrows()
    ]
    return table(["Variant", "Gap:", *(f"{gap:,}" for gap in shares.columns)], rows)


def _mark_trained_length(axes: Axes, probe: pd.DataFrame) -> None:
    axes.axvline(probe.trained_length.max(), color=GREY, linestyle="--", label="trained length")


def _heat_maps(probe: pd.DataFrame) -> Figure:
    gaps, counts = sorted(probe.gap.unique()), sorted(probe.identifiers.unique())
    models = probe.groupby("variant", sort=False)
    figure, all_axes = panels(len(models), columns=1, height=1.1 + 0.3 * len(counts))
    for axes, (variant, model) in zip(all_axes, models, strict=True):
        shares = model.pivot_table("exact_match", "identifiers", "gap").reindex(
            counts, columns=gaps
        )
        axes.imshow(shares, cmap="Blues", vmin=-0.1, vmax=1, aspect="auto")
        for (row, column), share in np.ndenumerate(shares):
            if not np.isnan(share):
                ink = "white" if share > 0.55 else "black"
                axes.text(column, row, f"{share:.1%}", ha="center", va="center", color=ink)
        for reach in model.attention_reach.dropna().unique():
            edge = np.searchsorted(gaps, reach, side="right") - 0.5
            axes.axvline(edge, color="tab:red", linestyle=":", linewidth=2.5, label=REACH)
        axes.set_xticks(range(len(gaps)), [f"{gap:,}" for gap in gaps])
        axes.set_yticks(range(len(counts)), [str(count) for count in counts])
        axes.set(title=variant, ylabel="identifiers")
    all_axes[-1].set_xlabel(f"gap (tokens); trained on rows of {probe.trained_length.max():,}")
    shared_legend(figure)
    return figure


def _conditions(probe: pd.DataFrame) -> Figure:
    models, colour = probe.groupby("variant", sort=False), colours(CONDITIONS)
    figure, all_axes = panels(len(models), columns=4, height=3.8)
    for axes, (variant, model) in zip(all_axes, models, strict=True):
        for condition, asked in model.groupby("condition", sort=False):
            means = asked.groupby("gap")[["exact_match", "exact_low", "exact_high"]].mean()
            axes.plot(means.exact_match, ".-", color=colour[condition], label=CONDITIONS[condition])
            axes.vlines(means.index, means.exact_low, means.exact_high, color=colour[condition])
        gap_axis(axes, model.gap)
        mark_reach(axes, model)
        _mark_trained_length(axes, model)
        axes.set(title=variant, ylim=(-0.03, 1.03))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    all_axes[0].set_ylabel("exact recall")
    shared_legend(figure)
    return figure


def _state_sizes(probe: pd.DataFrame, colour: dict[str, str]) -> Figure:
    figure, (axes,) = panels(1)
    for variant, model in probe.groupby("variant", sort=False):
        means = model.groupby("gap")[["state_bytes", "exact_match"]].mean()
        axes.plot(
            means.state_bytes,
            means.exact_match,
            "o-",
            label=variant,
            color=colour[variant],
            alpha=0.7,
        )
        axes.annotate(
            f"gap {means.index[-1]:,}", means.iloc[-1], xytext=(6, 4), textcoords="offset points"
        )
    axes.set(xscale="log", xlabel="state (bytes)", ylabel="exact recall", ylim=(-0.05, 1.1))
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter(EngFormatter(unit="B"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    shared_legend(figure)
    return figure


def _positions(positions: pd.DataFrame, probe: pd.DataFrame, colour: dict[str, str]) -> Figure:
    figure, (axes,) = panels(1)
    for variant, model in positions.groupby("variant", sort=False):
        axes.plot(model.groupby("position").loss.mean(), "o-", label=variant, color=colour[variant])
    gap_axis(axes, positions.position)
    mark_reach(axes, probe)
    _mark_trained_length(axes, probe)
    axes.set(xlabel="position (the end of each bin)", ylabel="held-out loss (nats)")
    shared_legend(figure)
    return figure
