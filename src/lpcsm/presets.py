"""A preset states how it differs from another; `params.yaml` is the whole, commented file."""

from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lpcsm.config.base import read_yaml
from lpcsm.errors import InputError


def render(preset: Path, children: tuple[Path, ...] = ()) -> str:
    """`extends` names the preset to start from, and `without` lists dotted keys to remove."""
    text, values = preset.read_text("utf-8-sig"), read_yaml(preset)
    if "extends" not in values:
        return text
    parent = preset.with_name(f"{values['extends']}.yaml")
    if not parent.exists() or parent in (preset, *children):
        raise InputError(f"{preset} extends {values['extends']!r}, which is missing or extends it")
    yaml = YAML()
    yaml.width, yaml.preserve_quotes = 1000, True
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    whole, changes = yaml.load(render(parent, (*children, preset))), yaml.load(text)
    for key in changes.pop("without", []):
        _remove(whole, key, preset)
    del changes["extends"]
    _merge(whole, changes)
    yaml.dump(whole, rendered := StringIO())
    # The first line of each says which preset it is.
    title = text.partition("\n")[0] if text.startswith("#") else f"# {preset.stem}"
    return title + "\n" + rendered.getvalue().partition("\n")[2]


def _merge(whole: Any, changes: Any) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(whole.get(key), dict):
            if value.fa.flow_style() is False:  # type: ignore[attr-defined]
                whole[key].fa.set_block_style()  # The change is too long for one line.
            _merge(whole[key], value)
        else:
            whole[key] = value


def _remove(section: Any, key: str, preset: Path) -> None:
    *path, last = key.split(".")
    try:
        for part in path:
            section = section[part]
        del section[last]
    except (KeyError, TypeError):
        raise InputError(f"{preset}: `without` lists {key}, which is not there") from None
