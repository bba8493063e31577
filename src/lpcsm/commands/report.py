"""`lpcsm report`."""

import shutil
from pathlib import Path

from lpcsm.commands.root import enter_study
from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.layout import BASE, DATA
from lpcsm.reporting.report import write_report
from lpcsm.results import read_results
from lpcsm.running.graph import open_repo, stages_to_run

FOLDER = Path("reports/partial")


def run() -> None:
    enter_study()
    study = Study.read(Path("params.yaml"))
    with open_repo() as repo:
        # A stale stage's result may still be on disk, from other params.
        outputs = ((Path(out.def_path), s) for s in stages_to_run(repo) for out in s.outs)
        missing = {
            path: s.addressing for path, s in outputs if path.is_relative_to(DATA / "results")
        }
    finished = {
        kind: [run for run in runs if run.result(kind) not in missing]
        for kind, runs in study.runs.items()
    }
    if not any(run[:2] == ("a", BASE) for run in finished["train"]):
        raise InputError(f"there is nothing to report until a run of train_a@{BASE} has finished")
    shutil.rmtree(FOLDER, ignore_errors=True)
    write_report(
        read_results(finished), study.claims, study.verdicts, FOLDER, list(missing.values())
    )
    print(f"{FOLDER / 'report.html'} reports what has finished; {len(missing)} stages have not.")
