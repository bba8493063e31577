"""Assemble the report, and write every file of `reports/`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lpcsm.config.claims import Hypothesis
from lpcsm.config.verdicts import Verdicts
from lpcsm.files import write_json, write_whole
from lpcsm.layout import BASE
from lpcsm.reporting.budget_section import budget_section
from lpcsm.reporting.claims_section import claims_section
from lpcsm.reporting.cms_section import adapt_section, continual_section
from lpcsm.reporting.comparison_section import comparison_section
from lpcsm.reporting.evaluations import evaluation_metrics, task_sections, write_plots
from lpcsm.reporting.levels_section import levels_section
from lpcsm.reporting.markup import as_page
from lpcsm.reporting.opening_section import opening_section
from lpcsm.reporting.positions_section import positions_section
from lpcsm.reporting.probe_section import probe_section
from lpcsm.reporting.recall_section import recall_section
from lpcsm.reporting.reference_cms_section import reference_cms_section
from lpcsm.reporting.references_section import references_section
from lpcsm.reporting.setting_section import paths_section, text_section
from lpcsm.reporting.tables import Tables, select, write_csv
from lpcsm.reporting.training_section import stage_a_section, training_section
from lpcsm.reporting.tuning_section import tuning_section
from lpcsm.reporting.verdicts import judge_claims
from lpcsm.results import Results

TITLE = "LPC-SM: which claims hold?"


def write_report(
    results: Results,
    hypotheses: dict[str, Hypothesis],
    rules: Verdicts,
    folder: Path,
    notes: Sequence[str] = (),
) -> None:
    """`notes` are paragraphs to put first."""
    for name in ("figures", "plots", "rows"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    tables = Tables.of(results)
    claims, trends = judge_claims(tables, hypotheses, rules)
    base_curves = select(tables.curves, stage="a", variant=BASE).dropna(subset="val_loss")
    write_csv(base_curves.groupby("tokens", as_index=False).val_loss.mean(), folder / "curve.csv")
    write_csv(tables.runs, folder / "runs.csv")
    further = [rows for rows in (tables.far, tables.reference_probe) if not rows.empty]
    write_csv(pd.concat([tables.probe, *further]), folder / "probe.csv")
    write_csv(tables.references, folder / "references.csv")
    write_csv(tables.reference_cms, folder / "reference_cms.csv")
    write_csv(tables.positions, folder / "positions.csv")
    write_csv(tables.continual, folder / "continual.csv")
    write_csv(tables.adapt, folder / "adapt.csv")
    write_csv(claims, folder / "claims.csv")
    write_json(folder / "metrics.json", _metrics(tables, claims) | evaluation_metrics(tables))
    for kind, (rows, _) in tables.evaluations.items():
        write_csv(rows, folder / "rows" / f"{kind}.csv")
    write_plots(tables, folder / "plots")

    blocks = [
        f"# {TITLE}",
        *notes,
        *opening_section(results, tables, claims, folder),
        *claims_section(claims, rules),
        *comparison_section(claims),
        *stage_a_section(tables, folder),
        *budget_section(tables, trends, folder),
        *training_section(tables, folder),
        *positions_section(tables, folder),
        *probe_section(tables, folder),
        *recall_section(results, tables, folder),
        *levels_section(results, tables, folder),
        *continual_section(results, tables, folder),
        *adapt_section(results, tables, folder),
        *references_section(results, tables),
        *reference_cms_section(results, rules, folder),
        *task_sections(tables, folder),
        *tuning_section(tables),
        *text_section(tables),
        *paths_section(tables),
    ]
    markdown = "\n\n".join(blocks) + "\n"
    write_whole(folder / "report.md", markdown.encode())
    write_whole(folder / "report.html", as_page(markdown, folder, TITLE).encode())


def _metrics(tables: Tables, claims: pd.DataFrame) -> dict[str, Any]:
    """For `dvc metrics diff`; with no timings, which would differ every time."""
    losses = tables.runs.groupby(["stage", "variant"], sort=False).val_loss.mean()
    recalled = select(tables.probe, stage="recall", condition="standard", identifiers=1)
    exact = recalled.groupby(["variant", "gap"], sort=False).exact_match.mean()
    return {
        "recall": {name: exact[name].to_dict() for name in recalled.variant.unique()},
        "val_loss": {stage: losses[stage].to_dict() for stage in tables.runs.stage.unique()},
        "claims": claims.set_index("claim").ours.dropna().to_dict(),
        "verdicts": claims.set_index("claim").verdict.to_dict(),
    }
