"""The report on the probe of the stage A and C models."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.reporting.markup import number, table, with_interval
from lpcsm.reporting.plotting import GREY, embed, gap_axis, mark_reach, panels, shared_legend
from lpcsm.reporting.statistics import Interval, t_interval
from lpcsm.reporting.tables import Tables, select


def probe_section(tables: Tables, folder: Path) -> list[str]:
    probe = select(tables.probe, condition="standard", identifiers=1)
    probe = probe[probe.stage.isin(["a", "c"])]
    if probe.empty:
        return []
    rows = []
    for (stage, variant), model in probe.groupby(["stage", "variant"], sort=False):
        reach = model.attention_reach.iloc[0]
        far = model if pd.isna(reach) else model[model.gap > reach]
        rows.append(
            [
                f"{stage}: `{variant}`",
                "all" if pd.isna(reach) else f"over {reach:,}",
                number(far.key_ce.mean()),
                number(far.control_ce.mean()),
                with_interval(t_interval(far.groupby("seed").gain.mean())),
                number(far.exact_match.mean(), ".1%"),
            ]
        )
    header = ["Model", "Gaps", "Key cross-entropy", "Control's", "Gain (95%)", "Exact"]
    return [
        "## The delayed-identifier probe",
        "A prompt states an identifier under a name, goes on with held-out text, and asks for it; "
        f"there are {probe.prompts.max():,} prompts a point. The control is the same prompt with "
        "another identifier stated. Cross-entropy is in nats a symbol. **Only the gain over the "
        "control is recall**: the raw figure also falls when a model learns what identifiers look "
        "like. These models were never trained on such prompts.",
        table(header, rows),
        embed(_gains(probe), folder, "probe_gain", "The gain over the control, by gap"),
    ]


def _gains(probe: pd.DataFrame) -> Figure:
    """A panel for each model. Its scale is its own, as gains range over orders of magnitude."""
    models = probe.groupby(["stage", "variant"], sort=False)
    figure, all_axes = panels(len(models), columns=4, height=2.3)
    for axes, ((stage, variant), model) in zip(all_axes, models, strict=True):
        gains = pd.DataFrame({gap: _gain(seeds) for gap, seeds in model.groupby("gap")}).T
        axes.axhline(0, color=GREY, linewidth=1)
        axes.plot(gains[0], "o-", markersize=4, label="gain, with its 95% interval")
        axes.vlines(gains.index, gains[1], gains[2])
        axes.set_title(f"{stage}: {variant}", fontsize="medium")
        gap_axis(axes, model.gap)
        mark_reach(axes, model)
    figure.supylabel("gain over the control (nats a symbol; scales differ)", fontsize="medium")
    shared_legend(figure)
    return figure


def _gain(seeds: pd.DataFrame) -> Interval:
    """Over seeds or, for a single one, over its prompts."""
    if len(seeds) > 1:
        return t_interval(seeds.gain)
    return Interval(*seeds[["gain", "gain_low", "gain_high"]].iloc[0])
