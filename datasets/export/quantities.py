"""The unit, the plausible range and the way of combining of each variable that is a number."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from clinzoo.datasets.meanings import Knowledge, Meaning
from clinzoo.datasets.reading import units
from clinzoo.datasets.reading.numbers import settle_unit
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.variables import Variable

# A conversion is a straight line, which two values give. Distant ones lose no digits to rounding.
_PROBES = np.array([0, 1e9])


def conversions(
    name: str,
    counts: Mapping[str, int],
    knowledge: Knowledge,
    place_of: Callable[[str], str],
    reading: Reading,
) -> dict[str, tuple[float, float]]:
    """Returns, by unit, the scale and the offset that bring values to the variable's one unit.

    Args:
        name: The variable.
        counts: How many values it has in each unit, or in "".
        knowledge: The table that may know it.
        place_of: Names the first row with a unit, for a message.
        reading: The record, which gives the one unit or learns it.
    """
    target = reading.units.get(name) or units.commonest(counts)
    meaning = knowledge.find(name, target)
    if meaning and not (reading.units.get(name) or reading.stored):
        target = _preferred_unit(name, meaning, counts) or target
    convert = meaning.convert if meaning and meaning.unit else units.convert
    converted = settle_unit(name, counts, target, _PROBES, convert, place_of, reading)
    return {unit: ((high - low) / _PROBES[1], low) for unit, (low, high) in converted.items()}


def with_knowledge(variable: Variable, unit: str, knowledge: Knowledge) -> Variable:
    """Returns a variable with what the table knows: how it combines, and its range in the unit."""
    meaning = knowledge.find(variable.name, unit)
    if meaning is None:
        return variable
    variable = replace(variable, summed=meaning.summed)
    if meaning.unit:
        limits = meaning.restated(unit) if unit else None
    else:
        # A score has no unit to doubt. But a column named like a flag may hold doses.
        is_flag = (meaning.low, meaning.high) == (0, 1)
        limits = None if is_flag or units.is_known(unit) else meaning
    if limits is None:
        return variable
    low = float(np.nan_to_num(limits.low, nan=-np.inf))
    return replace(variable, low=low, high=float(np.nan_to_num(limits.high, nan=np.inf)))


def unit_in_name(name: str, knowledge: Knowledge) -> str:
    """Returns the unit that a known variable's name ends with, as in "Temp (°F)", or ""."""
    meaning = knowledge.find(name)
    return meaning.unit_in(name) if meaning else ""


def _preferred_unit(name: str, meaning: Meaning, counts: Mapping[str, int]) -> str:
    """The unit in the name, else the usual one if some values have it."""
    if named := meaning.unit_in(name):
        return named
    # Values without a unit are more likely in the commonest unit than in the usual one.
    if "" in counts:
        return ""
    return units.commonest({u: n for u, n in counts.items() if units.is_same(u, meaning.unit)})
