"""Nested Learning's levels (its Definition 2)."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import NamedTuple

from lpcsm.errors import InputError


class Component(NamedTuple):
    name: str
    frequency: float  # Updates for each data point, from 0 to infinity.
    needs: tuple[str, ...] = ()  # The components that its update is computed from.


def order_levels(components: Iterable[Component]) -> list[list[Component]]:
    """The levels, fastest first.

    A is faster than B if its frequency is higher, or equal and B is computed from A. Independent
    components of equal frequency share a level.
    """
    by_name: dict[str, Component] = {}
    for component in components:
        if component.name in by_name:
            raise InputError(f"two components are named {component.name!r}")
        if not component.frequency >= 0:
            raise InputError(f"the frequency of {component.name!r} must be 0 or more")
        by_name[component.name] = component

    # For each component, the longest chain at each frequency among those that it is computed from.
    chains: dict[str, dict[float, int]] = {}
    for component in _inputs_first(by_name):
        longest = chains[component.name] = {}
        for frequency, length in (x for name in component.needs for x in chains[name].items()):
            longest[frequency] = max(length, longest.get(frequency, 0))
        longest[component.frequency] = longest.get(component.frequency, 0) + 1

    def rank(component: Component) -> tuple[float, int]:
        return -component.frequency, chains[component.name][component.frequency]

    return [list(level) for _, level in groupby(sorted(by_name.values(), key=rank), rank)]


def _inputs_first(by_name: dict[str, Component]) -> list[Component]:
    for name, component in by_name.items():
        if unknown := [needed for needed in component.needs if needed not in by_name]:
            raise InputError(f"{name!r} needs {unknown[0]!r}, which is not a component")
    sorter = TopologicalSorter({name: component.needs for name, component in by_name.items()})
    try:
        return [by_name[name] for name in sorter.static_order()]
    except CycleError as error:
        raise InputError(f"the components form a cycle: {' → '.join(error.args[1])}") from None
