"""Validate the params that only a mixer's or a task's own module can judge.

Those modules import torch, so a study that gives them no settings does without.
"""

from lpcsm.config.base import validate
from lpcsm.config.study import Study
from lpcsm.errors import InputError
from lpcsm.results import RUN_MEASURES, SHAPES


def validate_plugins(study: Study) -> None:
    for name in study.ablation.variants:
        config = study.variant(name)
        choices = (
            at(n) for at in (config.mixer_at, config.memory_at) for n in range(config.period)
        )
        if any(choice and choice.settings for choice in (*choices, config.table_choice)):
            from lpcsm.model.sizing import parameters_of

            try:
                parameters_of(config, 1)
            except InputError as error:
                raise InputError(f"ablation.variants.{name}: {error}") from None

    shapes = dict(SHAPES)
    for name, settings in study.tasks.use.items():
        from lpcsm.tasks.base import load_task

        task = load_task(name)
        validate(task.Settings, settings, f"tasks.use.{name}")
        shapes[name] = task.shape
    measures = [*RUN_MEASURES, *(f"{kind}.{m}" for kind in shapes for m in shapes[kind].measures)]
    for name, claim in study.claims.items():
        if claim.measure not in measures:
            raise InputError(f"claims.{name}.measure should be one of {', '.join(measures)}")
        keys = shapes[claim.task].keys if claim.task else ()
        if unknown := claim.where.keys() - {*keys}:
            raise InputError(f"claims.{name}.where: {unknown.pop()!r} is not one of {list(keys)}")
