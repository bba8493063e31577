"""The report on CMS levels in a pretrained model, judged over documents."""

from itertools import product
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.config.verdicts import Verdicts
from lpcsm.paper_claims import LOWER
from lpcsm.reporting.markup import escape, number, table, with_interval
from lpcsm.reporting.plotting import GREY, embed, gap_axis, panels, shared_legend
from lpcsm.reporting.references_section import describe_source
from lpcsm.reporting.rules import SUPPORTED, Effects, decide, holm
from lpcsm.reporting.statistics import t_interval
from lpcsm.reporting.tables import select
from lpcsm.results import Result, Results

NONE = "none"  # The periods of the arm that does not adapt.


def reference_cms_section(results: Results, rules: Verdicts, folder: Path) -> list[str]:
    each_model = results.get("reference_cms", [])
    return [block for result in each_model for block in _section(result, rules, folder)]


def judge_arms(rows: pd.DataFrame, rules: Verdicts) -> pd.DataFrame:
    """Whether each arm beats not adapting, and whether each of several levels beats each of one."""
    losses = rows.pivot_table("loss", "document", "periods", sort=False)
    levels = rows.groupby("periods", sort=False).levels.first()
    pairs = [(arm, NONE) for arm in levels.index[levels > 0]]
    pairs += product(levels.index[levels > 1], levels.index[levels == 1])
    differences = [losses[arm] - losses[control] for arm, control in pairs]
    effects, margin = Effects.of(differences), rules.margin_share * losses[NONE].mean()
    return pd.DataFrame(pairs, columns=["arm", "control"]).assign(
        effect=list(map(t_interval, differences)),
        better=[int((each < 0).sum()) for each in differences],
        p_adjusted=holm(effects.p_value).p_adjusted,
        verdict=decide(effects, LOWER, margin),
        margin=margin,
    )


def _section(result: Result, rules: Verdicts, folder: Path) -> list[str]:
    name, params, rows = result["about"]["variant"], result["about"]["params"], result["rows"]
    settings, judged = params["reading"], judge_arms(frame := pd.DataFrame(rows), rules)
    arms = frame.groupby(["levels", "periods", "rate"], sort=False)[["loss", "seconds"]].mean()
    blocks = settings["top_blocks"] or "third of the"
    figure = _by_position(pd.DataFrame(result["positions"]))
    return [
        f"## CMS in `{name}`",
        f"This is {describe_source(params)} and {params['parameters']:,} parameters. The MLPs of "
        f"the last {blocks} blocks are cut into levels, which leaves its output as it was. It "
        f"reads the first {settings['length']:,} tokens of {settings['documents']} held-out "
        f"documents of {escape(params['corpus']['source'])}, which it may have met in its own "
        "training. Each piece is scored and only then learned from, and each document starts "
        f"from the pretrained weights. It ran on {escape(params['device'])}.",
        table(
            ["Levels", "Periods", "Learning rate", "Loss", "Seconds a document"],
            [
                [
                    levels,
                    periods,
                    f"{rate:g}",
                    f"{x.loss:.4f}",
                    f"{x.seconds:.0f}",
                ]
                for (levels, periods, rate), x in arms.iterrows()
            ],
        ),
        "Differences are paired over documents, and judged as the claims are, with Holm's "
        f"correction for the rows of this table and a margin of {judged.margin.max():.4f} nats.",
        table(
            ["Claim", "Verdict", "Difference (95%)", "Documents that gain", "Adjusted p"],
            [
                [
                    f"Periods {x.arm} give a lower loss than {x.control}",
                    f"**{x.verdict}**",
                    with_interval(x.effect),
                    f"{x.better} of {settings['documents']}",
                    number(x.p_adjusted),
                ]
                for x in judged.itertuples()
            ],
        ),
        *_caution(judged),
        embed(figure, folder, f"cms_{name}", "What adapting gains, by position"),
        *_sweep(pd.DataFrame(result["sweep"]), settings["development_documents"]),
    ]


def _caution(judged: pd.DataFrame) -> list[str]:
    text = (
        "**No arm is shown to beat not adapting.** So where one arm beats another, it may only "
        "have done less harm."
    )
    return [] if SUPPORTED in set(select(judged, control=NONE).verdict) else [text]


def _sweep(sweep: pd.DataFrame, documents: int) -> list[str]:
    if sweep.empty:
        return []
    losses = sweep.pivot_table("development_loss", "periods", "rate", sort=False)
    changes = losses.sub(losses.pop(0), axis=0)
    return [
        f"Each arm's learning rate was chosen on {documents} development documents, by this "
        "difference from not adapting. A rate that diverged has none.",
        table(
            ["Periods", *(f"{rate:g}" for rate in changes)],
            [[periods, *(number(x, "+.4f") for x in of)] for periods, of in changes.iterrows()],
        ),
    ]


def _by_position(positions: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1, height=4.2)
    losses = positions.pivot_table("loss", ["position", "document"], "periods", sort=False)
    changes = losses.sub(losses.pop(NONE), axis=0)
    changed = changes.ne(0).any(axis=1).groupby("position").any()
    changes = changes.loc[changed.index[changed.shift(-1, fill_value=True)]]  # From the first step.
    for periods in changes:
        by_bin = changes[periods].groupby("position").apply(t_interval)
        means, lows, highs = zip(*by_bin, strict=True)
        axes.plot(by_bin.index, means, "o-", label=f"periods {periods}")
        axes.fill_between(by_bin.index, lows, highs, alpha=0.15, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=1)
    gap_axis(axes, changes.index.unique("position"))
    axes.set_xlabel("position (the end of each bin)")
    axes.set_ylabel("difference from not adapting (nats; 95%)")
    shared_legend(figure)
    return figure
