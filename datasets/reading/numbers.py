"""Columns to numbers: plain ones, and measurements that may carry a bound, a unit or text."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.reading import units
from clinzoo.datasets.reading.cells import Cells, parse_cells
from clinzoo.datasets.reading.decimals import DecimalMarks
from clinzoo.datasets.reading.record import Decimal, Reading
from clinzoo.datasets.reading.table import Table
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

TextValues = Literal["refuse", "drop", "bound"]


class NumberFormat(NamedTuple):
    """The decimal mark, or None if the cells are to settle it, and what to do with text."""

    decimal: Decimal | None
    text_values: TextValues


def read_numbers(table: Table, name: str, decimal: Decimal | None = None) -> NDArray[np.float64]:
    """Returns a column of plain numbers, NaN where missing, and refuses any other text.

    It is for tables of settings, which one person writes with one decimal mark.
    """
    cells = parse_cells(table, name)
    is_text = table.spread(name, cells.is_word | cells.is_bound | (cells.unit != ""))
    table.refuse(is_text, name, "is not a number. Correct it, or leave the cell empty")
    if decimal is None and cells.is_ambiguous.any():
        shown = {parse_cells(table, other).mark for other in table.columns} - {None}
        decimal = shown.pop() if len(shown) == 1 else None
    return DecimalMarks(table, "settings", {name: cells}, decimal, Reading()).numbers(name)


def text_rows(table: Table, name: str, cells: Cells, text_values: TextValues) -> NDArray[np.bool_]:
    """Says which rows hold text in place of a number."""
    return table.spread(name, cells.is_word | (cells.is_bound & (text_values != "bound")))


def report_text(
    table: Table, name: str, is_text: NDArray[np.bool_], text_values: TextValues, cure: str = ""
) -> None:
    """Refuses text among the values, or warns that it is dropped, as `text_values` says.

    `cure` is a further sentence for either message, with a space before it.
    """
    if not is_text.any():
        return
    examples = listing(table[name][is_text].unique(), 4)
    everything = table.count(np.ones_like(is_text))
    found = f"{table.count(is_text):,} of {everything:,} values are text: {examples}"
    if text_values == "refuse":
        row, column, _ = table.first(is_text, name)
        raise InputError(
            f"{table.path}, row {row}, column {column!r}: {found}. Pass "
            "--text-values drop to count them as not measured, or --text-values bound to read "
            f"<0.1 as 0.1 and drop other text.{cure}"
        )
    log.warning("%s, column %r: %s. They count as not measured.%s", table.path, name, found, cure)


def in_one_unit(
    table: Table,
    name: str,
    values: NDArray[np.float64],
    typed: pd.Categorical,
    rows: NDArray[np.int64],
    reading: Reading,
) -> NDArray[np.float64]:
    """Returns one variable's values in the record's unit, or else in their commonest.

    Args:
        table: The table, for messages.
        name: The variable or column.
        values: Its values.
        typed: The unit of each value, or "".
        rows: The row of each value, as a spreadsheet shows it.
        reading: The record, which learns the unit if it is new.
    """
    counted = pd.Series(typed[~np.isnan(values)]).value_counts()
    counts = {str(unit): int(count) for unit, count in counted.items() if count}
    target = reading.units.get(name) or units.commonest(counts)

    def place_of(unit: str) -> str:
        return f"{table.path}, row {rows[np.asarray(typed == unit)][0]}"

    by_unit = settle_unit(name, counts, target, values, units.convert, place_of, reading)
    converted = values.copy()
    for unit, result in by_unit.items():
        converted = np.where(typed == unit, result, converted)
    return converted


def settle_unit(
    name: str,
    counts: Mapping[str, int],
    target: str,
    values: NDArray[np.float64],
    convert: Callable[[NDArray[np.float64], str, str], NDArray[np.float64] | None],
    place_of: Callable[[str], str],
    reading: Reading,
) -> dict[str, NDArray[np.float64]]:
    """Returns, for each unit, what the values would be in the target if they were in that unit.

    Args:
        name: The variable or column.
        counts: How many values it has in each unit, or in "".
        target: Its one unit, which the record learns.
        values: The values to convert.
        convert: Converts values from a unit to another, or gives None.
        place_of: Names the first row with a unit, for the message that refuses it.
        reading: The record.
    """
    # The commonest unit of a file of new cases would make each depend on the others.
    is_open = reading.stored and not reading.units.get(name)
    converted, changed = {}, []
    for unit in counts:
        result = convert(values, unit, target)
        is_same = result is not None and np.array_equal(result, values, equal_nan=True)
        if result is None or (is_open and not is_same):
            why = "the training data named no unit" if is_open else "no conversion is known"
            raise InputError(
                f"{place_of(unit)}: {name!r} is in {unit!r} here and in {target!r} elsewhere, and "
                f"{why}. Write all its values in one unit. If a column of the events holds no "
                "units, leave it out with --ignore-columns."
            )
        converted[unit] = result
        changed += [unit] * (not is_same)
    if changed:
        log.info("%r: converted %s to %r.", name, listing(changed), target)
    if "" in counts and target and (changed or not reading.units.get(name)):
        log.warning(
            "%d values of %r have no unit, and are taken to be in %r.", counts[""], name, target
        )
    if target:
        reading.units[name] = target
    return converted
