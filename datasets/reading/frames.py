"""A pandas DataFrame as a `Table`, so that it is read by the same rules as a file."""

from collections.abc import Sequence
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.rows import FileFormat, check_header
from clinzoo.datasets.reading.table import Table, check_names, read_table, stripped
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log


def open_table(
    data: Path | pd.DataFrame,
    place: str,
    required: Sequence[str],
    hints: Sequence[str],
    form: FileFormat,
    allow_empty: bool = False,
) -> Table:
    """Reads a file, or a DataFrame that messages call `place`."""
    if not isinstance(data, pd.DataFrame):
        return read_table(data, required, hints, form, allow_empty)
    if not len(data) and not allow_empty:
        raise InputError(f"{place} has no rows, so no cases. Give it some.")
    return _frame_table(data, place, required, hints)


def _frame_table(
    frame: pd.DataFrame, place: str, required: Sequence[str], hints: Sequence[str]
) -> Table:
    """Returns every row of the frame, numbered from 1.

    Args:
        frame: The data. It is not changed.
        place: What messages call the frame.
        required: The columns that it must have.
        hints: The columns that it may have. An index counts as a column if it has such a name,
            or a required one.
    """
    named = [(_header(name), frame.iloc[:, at]) for at, name in enumerate(frame.columns)]
    named = _index_columns(frame, place, [*required, *hints]) + named
    header = [name for name, _ in named]
    check_header(place, header, required)
    check_names(place, header)
    if "" in header:
        raise InputError(f"{place} has a column without a name. Name it, or drop it.")
    columns = {name: _text(column, place, name) for name, column in named}
    return Table(
        path=place,
        separator="",
        columns=columns,
        rows=np.arange(1, len(frame) + 1),
        stored_numbers={name: _are_numbers(column) for name, column in named},
        stored_categories=[name for name, column in named if column.dtype == "category"],
    )


def _is_number(cell: object) -> bool:
    """Says whether a cell holds a finite number, as opposed to text, a date or a truth value."""
    if isinstance(cell, bool | complex | np.timedelta64) or not isinstance(cell, Number):
        return False
    return bool(np.isfinite(float(cell)))  # type: ignore[arg-type]


def _header(name: object) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return " ".join(map(str, parts)).strip()


def _index_columns(
    frame: pd.DataFrame, place: str, roles: Sequence[str]
) -> list[tuple[str, "pd.Series[Any]"]]:
    """The levels of the index that are named like a role and are not a column as well."""
    wanted = set(map(name_key, roles))
    present = {name_key(_header(name)) for name in frame.columns}
    columns = []
    for level, name in enumerate(frame.index.names):
        if name is None or name_key(_header(name)) in present:
            continue
        if name_key(_header(name)) in wanted:
            columns.append((_header(name), pd.Series(frame.index.get_level_values(level))))
        else:
            log.warning(
                "%s: the index %s is not read. If it holds the ids, name it with id_column. To "
                "make it a feature, call reset_index().",
                *(place, listing([name])),
            )
    return columns


def _text(column: "pd.Series[Any]", place: str, name: str) -> pd.Categorical:
    """The cells as a CSV file would spell them. A number's spelling gives it back exactly."""
    if column.dtype == object:
        if not column.map(pd.api.types.is_scalar).all():
            raise InputError(
                f"{place}, column {name!r} holds lists or other objects. Give each cell one "
                "number or text, or drop the column."
            )
        # Python takes 1, 1.0 and True for one value, so they are spelled before they are compared.
        column = column.map(str, na_action="ignore")
    codes, distinct = pd.factorize(column)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        # Distinct numbers have distinct spellings without blanks, which spares most of the work.
        spellings: Any = pd.Index(["", *map(str, distinct.to_numpy())], dtype=str)
        return pd.Categorical.from_codes(codes + 1, spellings).remove_unused_categories()
    cells = np.append(distinct.astype(str).to_numpy(object), "")
    return stripped(codes, cells).remove_unused_categories()


def _are_numbers(column: "pd.Series[Any]") -> NDArray[np.bool_]:
    if column.dtype.kind in "iuf":
        return np.isfinite(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype == object or column.dtype == "category":
        return np.fromiter(map(_is_number, column), bool, len(column))
    return np.zeros(len(column), bool)
