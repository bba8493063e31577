"""What the rows of any evaluation give by themselves: metrics, plots, a table and a section."""

from functools import reduce
from pathlib import Path
from typing import Any

import pandas as pd

from lpcsm.reporting.markup import escape, table, with_interval
from lpcsm.reporting.statistics import t_interval
from lpcsm.reporting.tables import Tables, write_csv
from lpcsm.results import RUN_KEYS, SHAPES, Shape
from lpcsm.tasks.base import load_task

MODEL = ["stage", "variant"]


def evaluation_metrics(tables: Tables) -> dict[str, Any]:
    """Means over seeds, under KIND.STAGE.VARIANT.MEASURE and then the keys."""
    metrics: dict[str, Any] = {}
    for kind, (rows, shape) in tables.evaluations.items():
        for (stage, variant, *keys), means in _means(rows, shape).iterrows():
            for measure, value in means.dropna().items():
                *path, last = map(str, (kind, stage, variant, measure, *keys))
                reduce(lambda level, key: level.setdefault(key, {}), path, metrics)[last] = value
    return metrics


def write_plots(tables: Tables, folder: Path) -> None:
    """A file for each training stage and each kind, in the columns of `pipeline/plot.json`."""
    curves = {
        f"train_{stage}": (rows, Shape(["tokens"], ["val_loss", "lm_loss"]))
        for stage, rows in tables.curves.groupby("stage")
    }
    for kind, (rows, shape) in (curves | tables.evaluations).items():
        means, keys = _means(rows, shape).reset_index(), list(shape.keys)
        axis = keys.pop() if keys and pd.api.types.is_numeric_dtype(means[keys[-1]]) else None
        labels = means[[*MODEL, *keys]].astype(str).agg(" ".join, axis=1)
        points = means[shape.measures].set_index([labels, means[axis] if axis else 0 * means.index])
        long = points.stack().rename_axis(["series", "x", "measure"]).reset_index(name="value")
        write_csv(long.dropna(), folder / f"{kind}.csv")


def task_sections(tables: Tables, folder: Path) -> list[str]:
    """For each of `tasks.use`: its own section if it has one, and else a table."""
    blocks = []
    for name, (rows, shape) in tables.evaluations.items():
        if name not in SHAPES:
            section = load_task(name).section
            blocks += [
                f"## Task `{name}`",
                *(section(rows, folder) if section else [summary(rows, shape)]),
            ]
    return blocks


def summary(rows: pd.DataFrame, shape: Shape) -> str:
    """Means over seeds, with their 95% intervals."""
    by_seed = rows.groupby([*RUN_KEYS, *shape.keys], sort=False)[shape.measures].mean()
    lines = [
        [
            *(escape(str(key)) for key in keys),
            *(with_interval(t_interval(seeds[m]), ".4g") for m in seeds),
        ]
        for keys, seeds in by_seed.groupby([*MODEL, *shape.keys], sort=False)
    ]
    header = [*MODEL, *shape.keys, *(f"{measure} (95%)" for measure in shape.measures)]
    return table([escape(title) for title in header], lines)


def _means(rows: pd.DataFrame, shape: Shape) -> pd.DataFrame:
    return rows.groupby([*MODEL, *shape.keys], sort=False)[shape.measures].mean().astype(float)
