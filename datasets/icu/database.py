"""Queries over files of any size, in place. Paths and users' text are only ever parameters."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.database import connect, fetch
from clinzoo.datasets.reading.rows import literal_path, read_rows
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import stage


@dataclass(frozen=True)
class Scan:
    """Some typed columns of a file, as a subquery and its parameters.

    `absent` names the optional columns that the file lacks.
    """

    path: Path
    sql: str
    parameters: Mapping[str, Any]
    absent: Sequence[str]

    @classmethod
    def of(
        cls, files: Sequence[Path], columns: Mapping[str, str], optional: Sequence[str] = ()
    ) -> "Scan":
        """Reads one CSV file or some Parquet files. An absent `optional` column is NULL.

        Args:
            files: The files.
            columns: The SQL type of each column, whose name is matched in any letter case.
            optional: The columns that may be absent.
        """
        rows = read_rows(files[0], [name for name in columns if name not in optional])
        ours = {name_key(name): name for name in columns}
        header = [ours.get(name_key(name), f"unused_{at}") for at, name in enumerate(rows.header)]
        parameters: dict[str, Any] = {"files": [literal_path(file) for file in files]}
        source = "read_parquet($files, union_by_name = true, hive_partitioning = false)"
        if rows.separator:
            # The dialect is stated, because the first quote may lie past what a sniffer reads.
            source = """read_csv($files, columns = $columns, delim = $separator, skip = $skip,
                header = false, auto_detect = false, hive_partitioning = false,
                quote = '"', escape = '"', nullstr = ['', 'NA', 'NULL'])"""
            types = {name: columns.get(name, "VARCHAR") for name in header}
            parameters |= {"columns": types, "separator": rows.separator, "skip": rows.header_row}
        selected = [
            f"{_checked(n, t) if n in header else 'NULL'}::{t} AS {n}" for n, t in columns.items()
        ]
        return cls(
            Path(os.path.commonpath(files)),
            f"(SELECT {', '.join(selected)} FROM {source})",
            parameters,
            [name for name in columns if name not in header],
        )


def _checked(name: str, kind: str) -> str:
    if kind != "TIMESTAMP":
        return name
    # DuckDB would read 03/04/20 as a day in the year 3.
    return f"""(CASE WHEN {name}::TIMESTAMP < '1000-01-01'
        THEN error('{name} holds a date that does not begin with its year') ELSE {name} END)"""


def query(sql: str, scan: Scan, what: str = "", **named: Any) -> pd.DataFrame:
    """Runs `sql`, in which {scan} is the file. A named DataFrame is a table; the rest are $values.

    `what` says, beside the progress, what is being looked for.
    """
    with connect() as connection:
        connection.execute("CREATE MACRO hours(a, b) AS (epoch_us(b) - epoch_us(a)) / 3.6e9")
        parameters = dict(scan.parameters)
        for name, value in named.items():
            if isinstance(value, pd.DataFrame):
                connection.register(name, value)
            else:
                parameters[name] = value
        text = sql.replace("{scan}", scan.sql)
        with stage(f"Reading {scan.path}" + (what and f" for {what}"), total=10) as advance:
            try:
                return fetch(connection, text, parameters, advance)
            except duckdb.Error as error:
                raise _explained(scan.path, error) from None


def _explained(path: Path, error: duckdb.Error) -> InputError:
    lines = str(error).partition("\n\n")[0].partition("Possible")[0].splitlines()
    # The row itself is left out: it is a patient's.
    cause = " ".join(line for line in lines if not line.startswith("Original Line")).strip()
    if isinstance(error, duckdb.IOException):
        return InputError(f"{path} is cut off or damaged ({cause}). Download or copy it again.")
    return InputError(
        f"{path} cannot be read ({cause}). Use the file as it was published: numbers with a "
        "decimal point, and times as YYYY-MM-DD HH:MM:SS."
    )
