"""Find a mixer's or a task's module by its name: among ours, or in the study's own folder."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Literal

from lpcsm.errors import InputError

Kind = Literal["mixers", "tasks"]

PACKAGE = Path(__file__).resolve().parent
OURS: dict[Kind, str] = {"mixers": "model/mixers", "tasks": "tasks"}
NOT_PLUGINS = ("__init__", "base")


def study_root() -> Path:
    """The nearest folder with a `dvc.yaml`, from here upwards; or else this one."""
    here = Path.cwd()
    return next(
        (folder for folder in (here, *here.parents) if (folder / "dvc.yaml").exists()), here
    )


def find(kind: Kind, name: str) -> Path:
    folders = (PACKAGE / OURS[kind], study_root() / kind)
    found = [path for folder in folders if (path := folder / f"{name}.py").is_file()]
    if not (found and name.isidentifier()) or name in NOT_PLUGINS:
        known = {path.stem for folder in folders for path in folder.glob("*.py")} - {*NOT_PLUGINS}
        raise InputError(
            f"{name!r} is not one of {', '.join(sorted(known))}, and there is no {kind}/{name}.py "
            f"in {study_root()}"
        )
    if len(found) > 1:
        raise InputError(f"lpcsm has its own {name!r}: give {found[1]} another name")
    return found[0]


def load(kind: Kind, name: str) -> ModuleType:
    path = find(kind, name)
    if path.is_relative_to(PACKAGE):
        return import_module(f"lpcsm.{OURS[kind].replace('/', '.')}.{name}")
    module_name = f"lpcsm_{kind}_{name}"
    if getattr(sys.modules.get(module_name), "__file__", None) != str(path):
        if str(path.parents[1]) not in sys.path:  # So that it can import the study's other modules.
            sys.path.append(str(path.parents[1]))
        spec = spec_from_file_location(module_name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[module_name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except BaseException:
            del sys.modules[module_name]
            raise
    return sys.modules[module_name]
