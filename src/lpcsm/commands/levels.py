"""`lpcsm levels`."""

from pathlib import Path

from lpcsm.commands.root import enter_study
from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.nested.ladder import describe_period, ladder


def run(variant: str, adapt: bool) -> None:
    enter_study()
    study = Study.read(Path("params.yaml"))
    if variant not in study.ablation.defined:
        known = ", ".join(study.ablation.defined)
        raise InputError(f"there is no variant {variant!r}; choose from {known}")
    model = study.variant(variant)
    fitting = [each for each in study.cms.reading.periods if model.can_have_levels(len(each))]
    reading = max(fitting, key=len, default=()) if adapt else ()
    levels = ladder(model, study.optimizer, study.train.a.batch_tokens, reading)
    for number, level in enumerate(levels, 1):
        names = ", ".join(component.name for component in level)
        print(f"{number:>2}  {describe_period(level[0].frequency):<22}{names}")
