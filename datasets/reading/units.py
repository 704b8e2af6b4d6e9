"""Bringing the values of a variable to one unit. The conversions are the table units.csv.

A value times its unit's `factor`, plus its `offset`, is in the first unit of its `quantity`.
"""

import csv
import functools
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key


class Unit(NamedTuple):
    """One row of units.csv."""

    quantity: str
    factor: float
    offset: float


@functools.cache
def _units() -> dict[str, Unit]:
    units = {}
    with Path(__file__).with_name("units.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            factor, offset = float(Fraction(row["factor"])), float(Fraction(row["offset"]))
            for spelling in filter(None, [row["unit"], *row["spellings"].split("|")]):
                units[name_key(spelling)] = Unit(row["quantity"], factor, offset)
    return units


def is_known(unit: str) -> bool:
    """Says whether units.csv has the unit, in any letter case."""
    return name_key(unit) in _units()


def is_same(unit: str, other: str) -> bool:
    """Says whether two spellings are of one unit, as "ug/L" and "ng/mL" are."""
    keys = name_key(unit), name_key(other)
    return all(keys) and _units().get(keys[0], keys[0]) == _units().get(keys[1], keys[1])


def commonest(counts: Mapping[str, int]) -> str:
    """Returns the unit of most values. In a tie, the one that comes first in units.csv wins."""
    order = {key: at for at, key in enumerate(_units())}
    named = sorted(filter(None, counts), key=lambda u: (order.get(name_key(u), len(order)), u))
    return max(named, key=counts.__getitem__, default="")


def convert(values: NDArray[np.float64], unit: str, target: str) -> NDArray[np.float64] | None:
    """Returns the values in the target unit, or None if no conversion is known.

    A value without a unit is taken to be in the target unit already.
    """
    if not unit or not target or name_key(unit) == name_key(target):
        return values
    theirs, ours = _units().get(name_key(unit)), _units().get(name_key(target))
    if theirs is None or ours is None or theirs.quantity != ours.quantity:
        return None
    if theirs == ours:
        return values
    # Rounding keeps 21 % at 0.21, so that a value on the edge of a plausible range stays inside.
    return np.round((values * theirs.factor + theirs.offset - ours.offset) / ours.factor, 12)
