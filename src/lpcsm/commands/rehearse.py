"""`lpcsm rehearse`."""

import shutil
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from lpcsm.commands.root import enter_study
from lpcsm.config.data import CORPORA
from lpcsm.config.study import Study
from lpcsm.corpora.corpus import first_documents
from lpcsm.errors import InputError
from lpcsm.files import write_json
from lpcsm.layout import DATA
from lpcsm.planning.estimates import FIGURES, Estimator, setting_of
from lpcsm.planning.rehearsal import REPORT, SCRATCH, Rehearsal
from lpcsm.running.graph import cell_of, open_repo
from lpcsm.running.slots import plan_slots
from lpcsm.runtime.device import choose_device, describe


def run() -> None:
    enter_study()
    began, study = time.monotonic(), Study.read(Path("params.yaml"))
    _read_from_every_source(study)
    with open_repo() as repo:
        cells = [cell for stage in repo.index.stages if (cell := cell_of(stage))]
    rehearsal = Rehearsal(study, choose_device(study.runtime))
    DATA.mkdir(exist_ok=True)
    try:
        with FileLock(f"{SCRATCH}.lock", timeout=0):
            measured = rehearsal.run()
    except Timeout:
        raise InputError("another rehearsal is running in this study") from None

    setting = setting_of(study, describe(rehearsal.device))
    write_json(FIGURES, {"setting": setting, "stages": measured, "whole_sources": rehearsal.whole})
    print(
        f"\nThe rehearsal took {(time.monotonic() - began) / 60:.1f} minutes and at most "
        f"{max(each.peak_bytes for each in measured) / 1e9:.1f} GB. Its report, whose figures mean "
        f"nothing, is {REPORT / 'report.html'}. The real study needs:\n"
    )
    print(Estimator(study).summary(cells, len(plan_slots(study, None))))
    print(f"Free on this disk: {shutil.disk_usage(DATA).free / 1e9:,.1f} GB")
    for problem in rehearsal.shortfalls:
        print(f"The real study would be refused: {problem}")


def _read_from_every_source(study: Study) -> None:
    for name in CORPORA:
        corpus = getattr(study.data, name)
        try:
            with closing(first_documents(corpus)) as documents:
                count = len(list(islice(documents, 3)))
        except InputError as error:
            raise InputError(f"data.{name}: {error}") from None
        print(f"data.{name}: read {count} documents from {corpus.source}", flush=True)
