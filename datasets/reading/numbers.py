"""Cells to numbers and labels, with a decimal point or a decimal comma."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.reading.table import MISSING, Table

Decimal = Literal["point", "comma"]

_LABELS = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "yes", "y", "true", "t"], 1.0),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "no", "n", "false", "f"], 0.0),
    **dict.fromkeys(MISSING, np.nan),
}


def read_labels(table: Table, name: str) -> NDArray[np.float64]:
    """Returns a column of binary labels as 1 and 0, and NaN where a cell is empty."""
    labels = table.distinct(name).str.lower()
    wrong = table.spread(name, ~labels.isin(_LABELS))
    table.refuse(wrong, name, "is not a binary label. Write 1/0, yes/no or true/false")
    return table.spread(name, labels.map(_LABELS).astype(float))


def read_numbers(table: Table, name: str, decimal: Decimal | None = None) -> NDArray[np.float64]:
    """Returns a column of numbers, NaN where missing, and refuses any other text."""
    values, is_text = parse_numbers(table, name, decimal)
    table.refuse(is_text, name, "is not a number. Correct it, or leave the cell empty")
    return values


def parse_numbers(
    table: Table, name: str, decimal: Decimal | None = None, strip: str = ""
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Returns a column's numbers, and which cells are neither a number nor missing.

    Args:
        table: The table.
        name: The column.
        decimal: The decimal mark. By default the cells settle it, or an error asks for it.
        strip: Characters to take off the front of each cell first.
    """
    cells = table.distinct(name).str.lstrip(strip)
    point, comma = _parse(cells, "point"), _parse(cells, "comma")
    is_text = np.isnan(point) & np.isnan(comma) & ~cells.str.lower().isin(MISSING).to_numpy()
    values = point if (decimal or _settle(table, name, point, comma)) == "point" else comma
    mixed = np.isnan(values) & ~(np.isnan(point) & np.isnan(comma))
    table.refuse(
        table.spread(name, mixed),
        name,
        "has another decimal mark than the rest. Use one throughout",
    )
    return table.spread(name, values), table.spread(name, is_text)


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
    table: Table, name: str, point: NDArray[np.float64], comma: NDArray[np.float64]
) -> Decimal:
    evidence = _evidence(point, comma)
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
