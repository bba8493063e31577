"""Pick the best value of each setting from its sweep."""

from collections.abc import Callable, Sequence
from typing import Any

from lpcsm.errors import InputError

Settings = dict[str, float]


def search(
    sweeps: dict[str, list[float]], loss: Callable[[Settings], float | None]
) -> tuple[Settings, list[dict[str, Any]]]:
    """The chosen settings, and a row for each try. A loss of None means that the try diverged.

    Settings are swept one after another, each with the later ones at the middle of their sweeps.
    """
    chosen = {name: values[len(values) // 2] for name, values in sweeps.items()}
    rows = []
    for name, values in sweeps.items():
        losses = {value: loss(chosen | {name: value}) for value in values}
        finite = {value: each for value, each in losses.items() if each is not None}
        if not finite:
            raise InputError(f"training diverged with every {name}; try lower ones in `tuning`")
        chosen[name] = min(finite, key=finite.__getitem__)
        rows += [
            {"setting": name, "value": value, "development_loss": each}
            | {"chosen": value == chosen[name]}
            for value, each in losses.items()
        ]
    return chosen, rows


def edge_warning(name: str, best: float, sweep: Sequence[float]) -> str:
    """Empty if values on both sides of the best one were tried."""
    if min(sweep) < best < max(sweep):
        return ""
    end = "highest" if best == max(sweep) else "lowest"
    return f"the best {name}, {best:g}, is the {end} that was tried, so widen its sweep"
