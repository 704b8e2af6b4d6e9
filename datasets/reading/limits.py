"""Refusing a table that is too long before any of its rows is parsed."""

from pathlib import Path

import duckdb

from clinzoo.datasets.reading.encoding import open_file
from clinzoo.datasets.reading.rows import explained, literal_path
from clinzoo.runtime.errors import InputError

MAX_ROWS = 100_000_000


def check_length(path: Path) -> None:
    """Refuses a file with too many rows. A workbook cannot hold so many."""
    rows = 0
    with explained(path):
        if path.suffix.lower() == ".parquet":
            query = "SELECT num_rows FROM parquet_file_metadata(?)"
            rows = duckdb.connect().execute(query, [literal_path(path)]).fetchall()[0][0]
        # A row takes a byte at least, even gzipped. Smaller files are counted as they are read.
        elif path.suffix.lower() != ".xlsx" and path.stat().st_size > MAX_ROWS:
            rows = _lines(path) - 1
    check_count(rows, f"{path} has")


def check_count(rows: int, subject: str) -> None:
    """Refuses a number of rows past the limit. `subject` begins the message."""
    if rows > MAX_ROWS:
        raise InputError(
            f"{subject} over {MAX_ROWS:,} rows, the limit. Export fewer variables, or only the "
            "first hours of each stay."
        )


def _lines(path: Path) -> int:
    """Counts the lines of a text file, until they are too many."""
    lines = 0
    with open_file(path, "rb") as file:
        while lines <= MAX_ROWS + 1 and (block := file.read(1_000_000)):
            lines += block.count(b"\n")
    return lines
