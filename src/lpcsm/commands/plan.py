"""`lpcsm plan`."""

from pathlib import Path

from lpcsm.cells import Cell
from lpcsm.commands.root import enter_study
from lpcsm.config.study import Study
from lpcsm.running.graph import cell_of, open_repo, stages_to_run
from lpcsm.running.slots import plan_slots


def run() -> None:
    enter_study()
    study = Study.read(Path("params.yaml"))
    with open_repo() as repo:
        stages = stages_to_run(repo)
    if not stages:
        print("Nothing would rerun.")
        return

    # Imported late: they take torch, which a study with nothing to do can be spared.
    from lpcsm.planning.estimates import Estimator

    cells = [cell_of(stage) or Cell(stage.name, ()) for stage in stages]
    print("These would run, unless DVC finds some in its cache.\n")
    print(Estimator(study).summary(cells, len(plan_slots(study, None))))
