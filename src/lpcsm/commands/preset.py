"""`lpcsm preset`."""

from itertools import count
from pathlib import Path

from lpcsm.commands.root import enter_study
from lpcsm.errors import InputError
from lpcsm.files import write_whole
from lpcsm.presets import render


def run(name: str) -> None:
    enter_study()
    presets = {path.stem: render(path).encode() for path in Path("pipeline/presets").glob("*.yaml")}
    if name not in presets:
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(sorted(presets))}")
    params = Path("params.yaml")
    if params.exists() and (edited := params.read_bytes()) not in presets.values():
        backups = (Path(f"params.yaml.{number}.bak") for number in count(1))
        backup = next(path for path in backups if not path.exists())
        write_whole(backup, edited)
        print(f"Your edited params.yaml is kept as {backup}.")
    write_whole(params, presets[name])
    print(f"params.yaml is now the {name} preset.")
