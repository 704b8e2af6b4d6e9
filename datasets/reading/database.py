"""DuckDB as every reader uses it: in memory, with progress, and stopped by Ctrl-C."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import duckdb
import pandas as pd

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "temp_directory": "",  # patients' rows never spill to disk
    # A CSV file's size is unknown to the planner, which might then hash the 330 million rows
    # and not the stays. The queries name the large table first.
    "disabled_optimizers": "join_order,build_side_probe_side",
}


def connect() -> duckdb.DuckDBPyConnection:
    """Returns a new, empty database."""
    connection = duckdb.connect(config=_SETTINGS)
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    return connection


def fetch(
    connection: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: Mapping[str, Any] | None = None,
    advance: Callable[[int, str], None] | None = None,
) -> pd.DataFrame:
    """Returns a query's result. `advance` is told how many tenths of the work are done."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(lambda: connection.execute(sql, parameters).df())
        try:
            shown = 0
            while not wait([result], timeout=1).done:
                tenths = int(connection.query_progress() // 10)
                if advance and tenths > shown:
                    advance(tenths, f"{tenths}0%")
                    shown = tenths
            return result.result()
        finally:
            if not result.done():
                connection.interrupt()


def store(
    connection: duckdb.DuckDBPyConnection, table: str, rows: pd.DataFrame, /, **types: str
) -> None:
    """Makes or replaces a table from the columns that have an SQL type. NaN becomes NULL."""
    connection.register("new_rows", rows[list(types)])
    columns = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind in types.items())
    connection.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {columns} FROM new_rows")
