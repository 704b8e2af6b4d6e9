"""A user's columns of numbers and categories to one array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.reading.classes import level_cells
from clinzoo.datasets.reading.numbers import NumberFormat, read_measurements, text_cells
from clinzoo.datasets.reading.table import MISSING, Table

MAX_LEVELS = 100


@dataclass(frozen=True)
class Statics:
    """The values `[rows, columns]`, and each categorical column's code by level."""

    values: NDArray[np.float32]
    categories: dict[str, dict[str, int]]


def read_statics(
    table: Table, names: Sequence[str], categorical: Sequence[str], numbers: NumberFormat
) -> Statics:
    """Reads the columns. One that is mostly text, or is named in `categorical`, is a category."""
    values = np.empty((len(table), len(names)), np.float32)
    categories = {}
    for at, name in enumerate(names):
        known = table.spread(name, ~table.distinct(name).str.lower().isin(MISSING))
        if (
            name_key(name) in map(name_key, categorical)
            or 2 * text_cells(table, name).sum() > known.sum()
        ):
            values[:, at], categories[name] = _encode(table, name)
        else:
            cure = f", or --categorical {name!r} if the column holds categories"
            values[:, at] = read_measurements(table, name, numbers, cure)[0]
    return Statics(values, categories)


def _encode(table: Table, name: str) -> tuple[NDArray[np.float64], dict[str, int]]:
    """A level that is a small whole number is its own code, so that numbers and codes agree."""
    cells = level_cells(table, name)
    # "None" is a level: no ventilation, no insurance.
    known = cells[~cells.str.lower().isin(MISSING - {"none"})]
    levels = {name_key(cell): cell for cell in sorted(known, reverse=True)}
    if len(levels) > MAX_LEVELS or len(levels) == len(table) > 10:
        raise InputError(
            f"{table.path}, column {name!r}: {len(levels):,} different texts, such as "
            f"{listing(known, 3)}, are too many for a category. Leave it out with "
            f"--ignore-columns {name!r}, or write it as numbers."
        )
    codes = {
        key: int(key)
        for key in levels
        if key.isascii() and key.isdigit() and key == str(int(key)) and len(key) < 7
    }
    others = sorted(levels.keys() - codes.keys(), key=natural_key)
    codes |= {key: code for code, key in enumerate(others, max(codes.values(), default=-1) + 1)}
    by_level = {levels[key]: codes[key] for key in sorted(codes, key=codes.__getitem__)}
    return table.spread(name, [codes.get(name_key(cell), np.nan) for cell in cells]), by_level
