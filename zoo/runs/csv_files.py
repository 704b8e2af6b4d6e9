"""CSV files in which users' text stays text, also in a spreadsheet."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

# What a spreadsheet would run as a formula gets a leading apostrophe. So does such text behind
# apostrophes of its own, which makes the change reversible.
_FORMULA = re.compile(r"'*(?![-+]?[0-9.]+\Z)[=+\-@\t\r]")
_TEXT = ("id", "patient", "concept", "variable", "description", "unit", "category", "rule")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Writes a table in UTF-8 without its index."""
    escaped = _map_text(table, lambda cell: f"'{cell}" if _FORMULA.match(cell) else cell)
    escaped.to_csv(path, index=False, lineterminator="\n")


def read_csv(path: Path) -> pd.DataFrame:
    """Reads back what `write_csv` wrote. An id such as 007 or NA stays as it is."""
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT, str),
        keep_default_na=False,
        na_values=[""],
    )
    return _map_text(table, lambda c: c[1:] if c.startswith("'") and _FORMULA.match(c) else c)


def _map_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    def apply(cell: Any) -> Any:
        return change(cell) if isinstance(cell, str) else cell

    changed = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        changed[name] = table[name].map(apply)
    return changed.rename(columns=apply)
