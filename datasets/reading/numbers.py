"""Cells to numbers and labels, with a decimal point or a decimal comma."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.progress import log
from clinzoo.datasets.reading.table import MISSING, Table

Decimal = Literal["point", "comma"]
TextValues = Literal["refuse", "drop", "bound"]


class NumberFormat(NamedTuple):
    """The decimal mark, or None if the cells are to settle it, and what to do with text."""

    decimal: Decimal | None
    text_values: TextValues


def read_numbers(table: Table, name: str, decimal: Decimal | None = None) -> NDArray[np.float64]:
    """Returns a column of numbers, NaN where missing, and refuses any other text."""
    values, is_text = _parse_column(table, name, decimal)
    table.refuse(is_text, name, "is not a number. Correct it, or leave the cell empty")
    return values


def read_measurements(
    table: Table, name: str, form: NumberFormat, cure: str = ""
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Returns a column's numbers, and which cells were dropped as text, as `form` allows."""
    bounds = "<>=≤≥ " if form.text_values == "bound" else ""
    values, is_text = _parse_column(table, name, form.decimal, strip=bounds)
    if is_text.any():
        examples = listing(table[name][is_text].unique(), 4)
        found = f"{is_text.sum():,} of {len(table):,} values are text: {examples}"
        if form.text_values == "refuse":
            raise InputError(
                f"{table.path}, row {table.rows[is_text][0]}, column {name!r}: {found}. Pass "
                "--text-values drop to count them as not measured, or --text-values bound to read "
                f"<0.1 as 0.1 and drop other text{cure}."
            )
        log.warning("%s, column %r: %s. They count as not measured.", table.path, name, found)
    return values, is_text


def text_cells(table: Table, name: str) -> NDArray[np.bool_]:
    """Says which cells are neither missing nor a number under either decimal mark."""
    cells = table.distinct(name)
    return table.spread(name, _is_text(cells, _parse(cells, "point"), _parse(cells, "comma")))


def _is_text(
    cells: "pd.Series[str]", point: NDArray[np.float64], comma: NDArray[np.float64]
) -> NDArray[np.bool_]:
    return np.isnan(point) & np.isnan(comma) & ~cells.str.lower().isin(MISSING).to_numpy()


def _parse_column(
    table: Table, name: str, decimal: Decimal | None, strip: str = ""
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The numbers and `text_cells`, with the characters of `strip` taken off each cell's front."""
    cells = table.distinct(name).str.lstrip(strip)
    point, comma = _parse(cells, "point"), _parse(cells, "comma")
    values = point if _settle(table, name, point, comma, decimal) == "point" else comma
    mixed = np.isnan(values) & ~(np.isnan(point) & np.isnan(comma))
    table.refuse(
        table.spread(name, mixed),
        name,
        "has another decimal mark than the rest. Use one throughout",
    )
    return table.spread(name, values), table.spread(name, _is_text(cells, point, comma))


def _parse(cells: "pd.Series[str]", decimal: Decimal) -> NDArray[np.float64]:
    mark, group = (r"\.", ",") if decimal == "point" else (",", r"\.")
    group = f"[{group} \u00a0\u202f'’]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    pattern = f"[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    valid = cells.where(cells.str.fullmatch(pattern)).str.replace(group, "", regex=True)
    return np.asarray(valid.str.replace(",", ".").str.replace("−", "-").astype(float), np.float64)


def _evidence(point: NDArray[np.float64], comma: NDArray[np.float64]) -> int:
    """How many more cells are numbers only with a point than only with a comma."""
    return int(np.isnan(comma).sum() - np.isnan(point).sum())


def _settle(
    table: Table,
    name: str,
    point: NDArray[np.float64],
    comma: NDArray[np.float64],
    given: Decimal | None,
) -> Decimal:
    """The decimal mark by the column's own cells, else as given, else by the other columns."""
    evidence = _evidence(point, comma)
    if given and not evidence:
        return given
    either = np.abs(point - comma) > 0  # such as 1,234
    if not evidence and either.any():
        columns = map(table.distinct, table.columns)
        evidence = sum(_evidence(_parse(c, "point"), _parse(c, "comma")) for c in columns)
        # Only where commas may be decimal marks does anyone write 1.234 for a thousand.
        doubtful = either & ((point > comma) | (table.separator == ";"))
        if not evidence:
            table.refuse(
                table.spread(name, doubtful),
                name,
                "may have a decimal mark or a thousands mark, and the file does not settle which. "
                "Pass --decimal point or --decimal comma",
            )
    return "point" if evidence >= 0 else "comma"
