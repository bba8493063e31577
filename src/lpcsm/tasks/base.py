"""What a task's module provides."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lpcsm import plugins
from lpcsm.config.base import Section
from lpcsm.data.token_files import Tokens
from lpcsm.errors import InputError
from lpcsm.results import Shape

Row = dict[str, Any]
HeldOut = Mapping[str, Tokens]
"""The held-out tokens of `general`, `math` and `long`."""


class Task(NamedTuple):
    Settings: type[Section]
    evaluate: Callable[[Any, Any, HeldOut], list[Row]]  # Takes the model and the settings.
    shape: Shape
    section: Callable[..., list[str]] | None  # Takes all rows, and the report's folder.


def load_task(name: str) -> Task:
    module = vars(plugins.load("tasks", name))
    if missing := [needed for needed in ("evaluate", "MEASURES") if needed not in module]:
        raise InputError(f"tasks/{name}.py should define {' and '.join(missing)}")
    columns = [module.get("KEYS", ()), module["MEASURES"]]
    shape = Shape(*([each] if isinstance(each, str) else list(each) for each in columns))
    return Task(module.get("Settings", Section), module["evaluate"], shape, module.get("section"))
