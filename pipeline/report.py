"""Write the tables, figures and report."""

from pathlib import Path

from lpcsm.reporting.report import write_report
from pipeline.results import current_results
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    write_report(current_results(stage), Path("reports"))
    print("The report is reports/report.html.")
