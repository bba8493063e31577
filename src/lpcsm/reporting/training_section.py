"""The report on stages A, B and C."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lpcsm.layout import BASE, FIXED_ARM, SHORT_A
from lpcsm.reporting.markup import number, table, with_interval
from lpcsm.reporting.paths import MIXED, mixes_paths
from lpcsm.reporting.plotting import GREY, colours, embed, panels, plot_curve, shared_legend
from lpcsm.reporting.statistics import Interval, t_interval
from lpcsm.reporting.tables import Tables, select

ARMS = {BASE: "adaptive", FIXED_ARM: "fixed"}


def stage_a_section(tables: Tables, folder: Path) -> list[str]:
    runs = select(tables.runs, stage="a")
    correlation = t_interval(select(runs, variant=BASE).mismatch_correlation)
    return [
        "## Stage A: ablations",
        "Every variant reads the same batches. Losses are the language model's alone, in nats a "
        "token on held-out text, as means over seeds. Knowing only how common each token is costs "
        f"{runs.unigram_loss.mean():.3f}, and a uniform guess {runs.uniform_loss.mean():.3f}.",
        loss_table(runs),
        embed(_ablations(runs), folder, "ablations", "Each variant's change in loss"),
        f"In `{BASE}`, a token's mismatch correlates with its loss at "
        f"r = {with_interval(correlation, '.2f')}.",
    ]


def training_section(tables: Tables, folder: Path) -> list[str]:
    return [
        "## Curves",
        "Above is each stage's first variant, and below is each other's difference from it, paired "
        "by seed. Lines are means, and bands run from the lowest seed to the highest. Curves are "
        "scored on less held-out text than the tables.",
        embed(_curves(tables), folder, "curves", "Held-out loss by stage"),
        *_later_stages(tables, folder),
    ]


def _later_stages(tables: Tables, folder: Path) -> list[str]:
    b, c, blocks = select(tables.runs, stage="b"), select(tables.runs, stage="c"), []
    if set(ARMS) <= set(b.variant):
        blocks += [
            "## Stage B: adaptive and fixed sparsity",
            "Both arms start from one checkpoint and read the same batches. The fixed arm holds "
            "each block at the mean ratio that this checkpoint gives the stage's text. The mask "
            "zeroes channels after they are computed, so it saves no compute.",
            _arms_table(b),
            embed(_arms(tables), folder, "stage_b", "Stage B's two arms"),
        ]
    if (continued := b[b.variant != FIXED_ARM]).variant.nunique() > 1:
        blocks += ["## Stage B: every variant that went on", loss_table(continued)]
    if not c.empty:
        blocks += [
            "## Stage C: longer rows",
            "Each variant goes on from its own stage B. Where their learning rates there differ, "
            "so may what they forgot, and that is part of every difference from here on.",
            loss_table(c),
        ]
    return blocks


def loss_changes(runs: pd.DataFrame) -> dict[str, Interval]:
    """Each other variant's difference in held-out loss from the base, paired by seed."""
    losses = runs.pivot(index="seed", columns="variant", values="val_loss")
    others = [name for name in runs.variant.unique() if name != BASE and BASE in losses]
    return {name: t_interval((losses[name] - losses[BASE]).dropna()) for name in others}


def loss_table(runs: pd.DataFrame) -> str:
    def mark(variant: str) -> str:
        return MIXED * mixes_paths(runs[runs.variant.isin([variant, BASE])])

    changes = loss_changes(runs)
    rows = [
        [
            f"`{variant}`",
            f"{seeds.parameters.max():,}",
            len(seeds),
            f"{seeds.lr.max():g}",
            number(seeds.val_loss.mean()),
            with_interval(changes[variant]) + mark(variant) if variant in changes else "",
            number(seeds.bits_per_byte.mean()),
            number(seeds.tokens_per_second.mean(), ",.0f"),
        ]
        for variant, seeds in runs.groupby("variant", sort=False)
    ]
    header = [
        "Variant",
        "Parameters",
        "Seeds",
        "Learning rate",
        "Loss",
        f"Difference from `{BASE}` (95%)",
        "Bits per byte",
        "Tokens/s",
    ]
    return table(header, rows)


def _arms_table(runs: pd.DataFrame) -> str:
    measures = {
        "val_loss": "Loss",
        "ratio_mean": "Mean ratio",
        "ratio_spread": "Its s.d. across tokens",
        "kept_share": "Share kept",
        "ratio_at_bound": "Share at a bound",
    }
    rows = [
        [arm, *map(number, select(runs, variant=variant)[list(measures)].mean())]
        for variant, arm in ARMS.items()
    ]
    return table(["Arm", *measures.values()], rows)


def _ablations(runs: pd.DataFrame) -> Figure:
    changes, colour = loss_changes(runs), colours(runs.variant)
    figure, (axes,) = panels(1, height=1.2 + 0.35 * len(changes))
    for row, (variant, change) in enumerate(changes.items()):
        axes.plot([change.low, change.high], [row, row], color=colour[variant])
        axes.plot(change.mean, row, "o", color=colour[variant])
    axes.axvline(0, color=GREY, linewidth=1)
    axes.set_yticks(range(len(changes)), list(changes))
    axes.invert_yaxis()
    axes.set_xlabel(f"difference from {BASE} in held-out loss (nats; 95% interval; left is better)")
    return figure


def _curves(tables: Tables) -> Figure:
    stages = tables.runs[~tables.runs.stage.isin(["meta", SHORT_A])].groupby("stage", sort=False)
    colour = colours(tables.runs.variant)
    figure, all_axes = panels(2 * len(stages), columns=len(stages), height=3.2)
    for index, (stage, runs) in enumerate(stages):
        above, below = all_axes[index], all_axes[index + len(stages)]
        curves, (first, *others) = select(tables.curves, stage=stage), runs.variant.unique()
        plot_curve(
            above, select(curves, variant=first), "val_loss", color=colour[first], label=first
        )
        above.axhline(runs.unigram_loss.mean(), color="black", linestyle="--", label="unigram")
        above.set_title(f"{stage}: {runs.corpus.iloc[0]}")
        below.axhline(0, color=colour[first], linewidth=1)
        for variant in others:
            differences = _differences(curves, variant, first)
            plot_curve(below, differences, "val_loss", label=variant, color=colour[variant])
    all_axes[0].set_ylabel("held-out loss (nats)")
    all_axes[len(stages)].set_ylabel("difference (nats)")
    shared_legend(figure)
    return figure


def _differences(curves: pd.DataFrame, variant: str, control: str) -> pd.DataFrame:
    """Once training has begun: untrained variants can differ far more than trained ones."""
    losses = curves[curves.tokens > 0].pivot_table("val_loss", ["seed", "tokens"], "variant")
    return (losses[variant] - losses[control]).reset_index(name="val_loss")


def _arms(tables: Tables) -> Figure:
    figure, (left, right) = panels(2)
    curves = select(tables.curves, stage="b")
    left.axhline(0, color=GREY, linewidth=1)
    plot_curve(left, _differences(curves, FIXED_ARM, BASE), "val_loss", color="C1")
    left.set_ylabel("fixed minus adaptive loss (nats)")
    for (variant, arm), line in zip(ARMS.items(), ("-", "--"), strict=True):
        plot_curve(
            right, select(curves, variant=variant), "sparse_ratio", label=arm, linestyle=line
        )
    right.set_ylabel("sparse ratio in training")
    shared_legend(figure)
    return figure
