"""Write the tables, figures and report."""

from pathlib import Path

from lpcsm.config.grid import Ablation, Subgrid
from lpcsm.reporting.report import write_report
from lpcsm.results import list_runs, read_results
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    runs = list_runs(stage.param("ablation", Ablation), stage.param("recall.grid", Subgrid))
    write_report(read_results(runs), Path("reports"))
    print("The report is reports/report.html.")
