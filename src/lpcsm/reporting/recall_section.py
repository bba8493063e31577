"""The report on the models that were trained to recall."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from lpcsm.config.episodes import Episodes
from lpcsm.reporting.markup import number, table
from lpcsm.reporting.plotting import GREY, embed, gap_axis, panels, shared_legend
from lpcsm.reporting.statistics import wilson_interval
from lpcsm.reporting.tables import Tables, select
from lpcsm.reporting.training_section import loss_table
from lpcsm.results import Result, Results

LEARNED = 0.5  # With less exact recall than this at its shortest gap, a model failed the task.
CONDITIONS = {
    "standard": "a code",
    "number": "a number",
    "word": "a made-up word",
    "letters": "capital letters",
    "mixed": "letters, digits and marks",
    "reassigned": "a second code for the name",
    "wiped": "a code, with the memory wiped",
    "unseen_kind": "unseen kinds of value",
    "unseen_phrasing": "an unseen wording of the usual shape",
    "unseen_wording": "unseen wordings of other shapes",
    "unseen_filler": "unseen filler",
}
in_bytes = EngFormatter("B", places=1)


def recall_section(results: Results, tables: Tables, folder: Path) -> list[str]:
    probe = select(tables.probe, stage="recall")
    if probe.empty:
        return []
    standard, seeds = select(probe, condition="standard"), probe.seed.nunique()
    others = probe[(probe.condition != "standard") | (probe.identifiers > 1)]
    return [
        "## Recall, once trained for",
        "After stage C, each model reads the same long documents with the same episodes mixed in. "
        "This stage is ours, not the paper's. The losses are on text with no episodes.",
        *_answer_weights(results),
        loss_table(select(tables.runs, stage="recall")),
        "Exact recall of one code by gap, with 95% Wilson intervals over "
        f"{probe.prompts.max():,} prompts of each of {seeds} seed{'s' * (seeds > 1)}. The probe's "
        "names, values and filler occur in no training text. Past its trained length, full "
        "attention gets rescaled rotary positions.",
        _by_gap_table(select(standard, identifiers=1)),
        *_failures(select(standard, identifiers=1)),
        embed(_by_gap(standard), folder, "recall", "Exact recall by gap"),
        *_conditions_tables(others),
        *_far_section(tables.far),
        *[_on_tables()] * any(_has_table(result) for result in results["train"]),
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


def _has_table(result: Result) -> bool:
    about = result["about"]
    return about["stage"] == "recall" and about["params"]["model"].get("table", "none") != "none"


def _on_tables() -> str:
    return (
        "**A model with a table finds the name by exact matching**, in a copy of the text that it "
        "keeps with an index, so its state is larger than the text. That part is not learned, and "
        "does not fade. What it learns is which match is a name, where the value stands in the "
        "passage around it, and when to copy. It cannot answer if the name is spelled differently."
    )


def _exact(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    share, low, high = wilson_interval(rows.exact_match.mean(), rows.prompts.sum())
    return f"{share:.0%} ({100 * low:.0f}\u00a0to\u00a0{100 * high:.0f})"


def _sizes(rows: pd.DataFrame) -> list[str]:
    sizes = rows[["state_bytes", "text_bytes"]].astype(float).mean()
    return [number(size) if pd.isna(size) else in_bytes(size) for size in sizes]


def _by_gap_table(probe: pd.DataFrame) -> str:
    gaps = sorted(probe.gap.unique())
    rows = [
        [
            f"`{variant}`",
            *(_exact(select(model, gap=gap)) for gap in gaps),
            *_sizes(select(model, gap=gaps[-1])),
        ]
        for variant, model in probe.groupby("variant", sort=False)
    ]
    sizes = [f"State at {gaps[-1]:,}", "The text's bytes"]
    return table(["Variant", *(f"Gap {gap:,}" for gap in gaps), *sizes], rows)


def _failures(probe: pd.DataFrame) -> list[str]:
    nearest = select(probe, gap=probe.gap.min()).groupby("variant", sort=False).exact_match.mean()
    names = ", ".join(f"`{variant}`" for variant in nearest.index[nearest < LEARNED])
    text = (
        f"**These did not learn the task**, being under {LEARNED:.0%} even at the shortest gap: "
        f"{names}. Their scores farther out say nothing about what their memories could hold."
    )
    return [text] * bool(names)


def _asked_for(condition: str, identifiers: int) -> str:
    return CONDITIONS[condition] if identifiers == 1 else f"one of {identifiers} codes"


def _conditions_tables(probe: pd.DataFrame) -> list[str]:
    """One at the shortest gap that the conditions have, and one at the longest."""
    variants, blocks = probe.variant.unique(), []
    cells = probe.groupby(["condition", "identifiers"], sort=False)
    for title, pick in (("shortest", min), ("longest", max)) if len(probe) else ():
        rows = []
        for (condition, identifiers), cell in cells:
            asked = select(cell, gap=pick(cell.gap))
            scores = (_exact(select(asked, variant=variant)) for variant in variants)
            rows.append([_asked_for(condition, identifiers), f"{pick(cell.gap):,}", *scores])
        blocks += [
            f"Other questions, each at the {title} gap at which it was asked:",
            table(["Asked for", "Gap", *(f"`{variant}`" for variant in variants)], rows),
        ]
    return blocks


def _far_section(far: pd.DataFrame) -> list[str]:
    if far.empty:
        return []
    keys = ["variant", "gap", "condition", "identifiers", "texts"]
    rows = [
        [
            f"`{variant}`",
            f"{gap:,}",
            _asked_for(condition, identifiers),
            _exact(cell),
            cell.prompts.sum(),
            cell.texts.sum(),
            *_sizes(cell),
        ]
        for (variant, gap, condition, identifiers, _), cell in far.groupby(keys, sort=False)
    ]
    header = [
        "Variant",
        "Gap",
        "Asked for",
        "Exact",
        "Prompts",
        "Texts",
        "State",
        "The text's bytes",
    ]
    return [
        "### Farther back",
        "Where there are fewer texts than prompts, each text states several values at its start, "
        "and each is asked for separately at its end. The filler repeats if it runs out.",
        table(header, rows),
    ]


def _by_gap(probe: pd.DataFrame) -> Figure:
    models = probe.groupby("variant", sort=False)
    figure, all_axes = panels(len(models), columns=4, height=3 if len(models) <= 4 else 2.3)
    for axes, (variant, model) in zip(all_axes, models, strict=True):
        for index, count in enumerate(probe.identifiers.unique()):
            cells = select(model, identifiers=count).groupby("gap")
            means = cells[["exact_match", "exact_low", "exact_high"]].mean()
            label = _asked_for("standard", count)
            axes.plot(means.exact_match, ".-", color=f"C{index}", label=label)
            axes.vlines(means.index, means.exact_low, means.exact_high, color=f"C{index}")
        gap_axis(axes, model.gap)
        axes.axvline(model.trained_length.max(), color=GREY, linestyle="--", label="trained length")
        axes.set_title(variant, fontsize="medium")
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supylabel("exact recall", fontsize="medium")
    shared_legend(figure)
    return figure
