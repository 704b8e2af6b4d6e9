"""A file or a DataFrame as something that DuckDB selects from.

DuckDB reads Parquet and regular UTF-8 text in place. `reading/` reads everything else into a
`Table` first. Columns go by their position, so that no text of a user's is ever part of a query.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.encoding import UTF_8, open_file
from clinzoo.datasets.reading.rows import NUMBER_TYPES, Rows, explained, literal_path
from clinzoo.datasets.reading.table import Table

_TIMESTAMPS = {"TIMESTAMP WITH TIME ZONE": "zoned", "TIMESTAMP(_[A-Z]+)?": "timestamp"}


@dataclass(frozen=True)
class Relation:
    """A table whose columns SQL calls c0, c1 and so on.

    Attributes:
        path: The file, or what a DataFrame is called, for messages.
        header: The names of the columns.
        sql: What follows FROM.
        parameters: The values that `sql` refers to.
        types: Each column's SQL type. It is MIXED where a column s0, s1… marks stored numbers.
        separator: What separates the cells of a text file.
        header_row: In a text file that is read in place, the header's row from 1. The relation
            then begins with that row.
        table: The rows, if they are not read in place.
    """

    path: Path | str
    header: Sequence[str]
    sql: str
    types: Sequence[str]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    separator: str = ""
    header_row: int = 0
    table: Table | None = None

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.header)

    def position(self, name: str) -> int:
        return [name_key(own) for own in self.header].index(name_key(name))

    def text(self, name: str | None) -> str:
        """Returns SQL for a column's cells as text, which is empty if there is no such column."""
        return f"coalesce(c{self.position(name)}::VARCHAR, '')" if name else "''"

    def text_or_number(self, name: str) -> tuple[str, str]:
        """Returns SQL for a column's text, and for its stored numbers. A cell is NULL in one."""
        at = self.position(name)
        column, kind = f"c{at}", self.types[at]
        if kind == "MIXED":
            text = f"{column}::VARCHAR"
            return f"if(s{at}, NULL, {text})", f"if(s{at}, {text}::DOUBLE, NULL)"
        if not re.fullmatch(NUMBER_TYPES, kind):
            return f"{column}::VARCHAR", "NULL::DOUBLE"
        # Widened directly, a 32-bit 0.21 would be 0.209999993 and leave its plausible range.
        number = f"{column}::VARCHAR::DOUBLE" if kind == "FLOAT" else f"{column}::DOUBLE"
        is_finite = f"isfinite({column}::DOUBLE)"
        return f"if({is_finite}, NULL, {column}::VARCHAR)", f"if({is_finite}, {number}, NULL)"

    def time_kind(self, name: str) -> str:
        """Returns "timestamp" or "zoned" for a column that is stored as such, and else ""."""
        stored = self.types[self.position(name)]
        return next((kind for own, kind in _TIMESTAMPS.items() if re.fullmatch(own, stored)), "")

    def row_number(self, ordinal: int) -> int:
        """Returns the number that a spreadsheet shows for the relation's row, counted from 1."""
        if self.table is not None:
            return int(self.table.rows[ordinal - 1])
        if not self.header_row:
            return ordinal
        # DuckDB passes over empty lines, which a spreadsheet counts.
        with open_file(Path(self.path), "rt", encoding=UTF_8, errors="replace", newline="") as file:
            rows = enumerate(csv.reader(file, delimiter=self.separator), 1)
            filled = (number for number, cells in islice(rows, self.header_row - 1, None) if cells)
            return next(islice(filled, ordinal - 1, None), ordinal)


def in_place(connection: duckdb.DuckDBPyConnection, path: Path, opened: Rows) -> Relation | None:
    """Returns the relation of a file that DuckDB may be able to read, and else None."""
    names = [f"c{at}" for at in range(len(opened.header))]
    parameters: dict[str, Any] = {"file": literal_path(path)}
    if path.suffix.lower() == ".parquet":
        sql = f"read_parquet($file, hive_partitioning = false) AS file({', '.join(names)})"
        with explained(path):
            described = connection.execute(f"DESCRIBE FROM {sql}", parameters).fetchall()
        return Relation(path, opened.header, sql, [column[1] for column in described], parameters)
    if opened.encoding.lower() not in (UTF_8, "utf-8", "utf8"):
        return None
    sql = """read_csv($file, columns = $columns, delim = $separator, skip = $skip,
        header = false, auto_detect = false, hive_partitioning = false, buffer_size = 8000000,
        quote = '"', escape = '"', compression = $compression)"""
    parameters |= {
        "columns": dict.fromkeys(names, "VARCHAR"),
        "separator": opened.separator,
        "skip": opened.header_row - 1,
        "compression": "gzip" if path.suffix.lower() == ".gz" else "none",
    }
    types = ["VARCHAR"] * len(names)
    return Relation(
        path, opened.header, sql, types, parameters, opened.separator, opened.header_row
    )


def of_table(connection: duckdb.DuckDBPyConnection, table: Table, name: str) -> Relation:
    """Returns the relation of a table that is in memory. SQL knows it by `name`."""
    columns: dict[str, Any] = {}
    types = []
    for at, (header, cells) in enumerate(table.columns.items()):
        # DuckDB makes an ENUM of the categories, which must not be empty.
        columns[f"c{at}"] = cells if len(cells) else pd.Categorical([], [""])
        is_number = table.is_stored_number(header)
        types.append("MIXED" if is_number.any() else "VARCHAR")
        if is_number.any():
            columns[f"s{at}"] = is_number
    connection.register(name, pd.DataFrame(columns))
    names = list(table.columns)
    return Relation(table.path, names, name, types, separator=table.separator, table=table)
