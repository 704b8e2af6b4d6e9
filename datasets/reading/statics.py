"""A user's columns of numbers and categories to one array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.reading.cells import Cells, parse_cells
from clinzoo.datasets.reading.classes import level_cells
from clinzoo.datasets.reading.decimals import DecimalMarks
from clinzoo.datasets.reading.numbers import NumberFormat, in_one_unit, report_text, text_rows
from clinzoo.datasets.reading.record import ColumnKind, Reading
from clinzoo.datasets.reading.table import MISSING, Table
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

MAX_LEVELS = 100


@dataclass(frozen=True)
class Statics:
    """Columns as numbers.

    Attributes:
        names: The columns that were read.
        values: `[rows, names]`.
        categories: By name, a categorical column's code for each level.
        units: By name, a column's unit where it is known.
        unread: The columns that were left out, because the training data lacked them.
    """

    names: list[str]
    values: NDArray[np.float32]
    categories: dict[str, dict[str, int]]
    units: dict[str, str]
    unread: list[str]


def read_statics(
    table: Table,
    headers: Sequence[str],
    categorical: Sequence[str],
    form: NumberFormat,
    reading: Reading,
) -> Statics:
    """Reads the columns as the record says, or decides what each is and records that."""
    parsed = {}
    if not reading.stored:
        declared = set(map(name_key, (*categorical, *table.stored_categories)))
        for name in headers:
            if name_key(name) in declared:
                reading.kinds[name] = "category"
            else:
                parsed[name] = parse_cells(table, name, unit=None)
                reading.kinds[name] = _kind(table, name, parsed[name])
    spellings = {name_key(name): name for name in reading.kinds}
    names = [spellings[name_key(header)] for header in headers if name_key(header) in spellings]
    numeric = {
        name: parsed.get(name) or parse_cells(table, name, reading.units.get(name, ""))
        for name in names
        if reading.kinds[name] == "number"
    }
    marks = DecimalMarks(table, "cases", numeric, form.decimal, reading)
    values = np.full((len(table), len(names)), np.nan)
    categories = {}
    for at, name in enumerate(names):
        try:
            if name in numeric:
                values[:, at] = _numbers(marks, name, form)
            else:
                values[:, at], categories[name] = _encode(table, name, limited=not reading.stored)
        except InputError:
            if not reading.is_unused(name):
                raise
            log.info("%s: %r cannot be read, and the model does not need it.", table.path, name)
    with np.errstate(over="ignore"):
        narrowed = values.astype(np.float32)
    return Statics(
        names=names,
        values=narrowed,
        categories=categories,
        units={name: reading.units[name] for name in numeric if reading.units.get(name)},
        unread=[header for header in headers if name_key(header) not in spellings],
    )


def _kind(table: Table, name: str, cells: Cells) -> ColumnKind:
    """What a column is, by the kinds of cell that it has and not by how often each occurs."""
    plain = cells.is_number & ~cells.is_bound
    if not plain.any():
        # Bounds alone are bands, such as <65 and >=65.
        return "category" if (cells.is_word | cells.is_bound).any() else "number"
    numbers = np.fmin(cells.point, cells.comma)[plain]
    are_codes = (numbers == np.round(numbers)).all() and not cells.is_bound.any()
    if are_codes and cells.is_word.sum() > plain.sum():
        log.warning(
            "%s, column %r holds numbers and more kinds of text, such as %s, so it is read as a "
            "category. If it holds measurements, leave those cells empty.",
            *(table.path, name, listing(table.distinct(name)[cells.is_word], 3)),
        )
        return "category"
    return "number"


def _numbers(marks: DecimalMarks, name: str, form: NumberFormat) -> NDArray[np.float64]:
    table, cells = marks.table, marks.columns[name]
    is_text = text_rows(table, name, cells, form.text_values)
    typed = table.spread(name, cells.unit)
    if not _has_unit(marks, name, typed):
        is_text = is_text | (typed != "")
    cure = f" If the column holds categories, pass --categorical {name!r}."
    report_text(table, name, is_text, form.text_values, "" if marks.reading.stored else cure)
    values = np.where(is_text, np.nan, marks.numbers(name))
    if (cells.unit == "").all():
        return values
    return in_one_unit(table, name, values, pd.Categorical(typed), table.rows, marks.reading)


def _has_unit(marks: DecimalMarks, name: str, typed: NDArray[np.object_]) -> bool:
    """Says whether the column's unit is known. Among plain ages, "6 months" is no clue."""
    if marks.reading.stored or marks.reading.units.get(name):
        return bool(marks.reading.units.get(name))
    is_number = marks.table.spread(name, marks.columns[name].is_number)
    return bool(2 * (typed[is_number] != "").sum() > is_number.sum())


def _encode(table: Table, name: str, limited: bool) -> tuple[NDArray[np.float64], dict[str, int]]:
    """A level that is a small whole number is its own code, so that numbers and codes agree."""
    cells = level_cells(table, name)
    # "None" is a level: no ventilation, no insurance.
    known = cells[~cells.str.lower().isin(MISSING - {"none"})]
    levels = {name_key(cell): cell for cell in sorted(known, reverse=True)}
    if limited and (len(levels) > MAX_LEVELS or len(levels) == len(table) > 10):
        raise InputError(
            f"{table.path}, column {name!r}: {len(levels):,} different texts, such as "
            f"{listing(known, 3)}, are too many for a category. Leave it out with "
            f"--ignore-columns {name!r}, or write it as numbers."
        )
    codes = {
        key: int(key)
        for key in levels
        if key.isascii() and key.isdigit() and len(key) < 7 and key == str(int(key))
    }
    others = sorted(levels.keys() - codes.keys(), key=natural_key)
    codes |= {key: code for code, key in enumerate(others, max(codes.values(), default=-1) + 1)}
    by_level = {levels[key]: codes[key] for key in sorted(codes, key=codes.__getitem__)}
    return table.spread(name, [codes.get(name_key(cell), np.nan) for cell in cells]), by_level
