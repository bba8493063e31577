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
STALE = "**Its results are those on disk**, which may be of different params or code."


def run(stale: bool) -> None:
    enter_study()
    study = Study.read(Path("params.yaml"))
    missing = _absent(study) if stale else _out_of_date()
    finished = {
        kind: [run for run in runs if run.result(kind) not in missing]
        for kind, runs in study.runs.items()
    }
    if not any(run[:2] == ("a", BASE) for run in finished["train"]):
        raise InputError(
            f"there is nothing to report until a run of train_a@{BASE} has finished. "
            "--stale takes the results of earlier params or code too"
        )
    names = ", ".join(f"`{name}`" for name in missing.values())
    notes = [f"**This report is partial.** It lacks these {len(missing)} stages: {names}."]
    notes = notes * bool(missing) + [STALE] * stale
    shutil.rmtree(FOLDER, ignore_errors=True)
    write_report(read_results(finished), study.claims, study.verdicts, FOLDER, notes)
    print(f"{FOLDER / 'report.html'} reports what has finished; {len(missing)} stages have not.")


def _out_of_date() -> dict[Path, str]:
    """Results whose stages would run, though a file from other params may still be on disk."""
    with open_repo() as repo:
        outputs = ((Path(out.def_path), s) for s in stages_to_run(repo) for out in s.outs)
        return {path: s.addressing for path, s in outputs if path.is_relative_to(DATA / "results")}


def _absent(study: Study) -> dict[Path, str]:
    wanted = ((kind, run) for kind, runs in study.runs.items() for run in runs)
    return {x.result(kind): f"{kind}/{x.name}" for kind, x in wanted if not x.result(kind).exists()}
