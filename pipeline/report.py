"""Write the tables, figures and report."""

from pathlib import Path

from lpcsm.config.claims import Hypothesis
from lpcsm.config.verdicts import Verdicts
from lpcsm.reporting.report import write_report
from pipeline.results import current_results
from pipeline.stage import Stage


def run(stage: Stage) -> None:
    hypotheses = stage.param("claims", dict[str, Hypothesis])
    rules = stage.param("verdicts", Verdicts)
    write_report(current_results(stage), hypotheses, rules, Path("reports"))
    print("The report is reports/report.html.")
