"""The rows of a table file as text, in chunks, whatever its format."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import openpyxl
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.names import name_key

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx")
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_CHUNK_ROWS = 100_000


class Chunk(NamedTuple):
    """Some rows' numbers, and their cells by column."""

    rows: NDArray[np.int64]
    columns: Sequence[NDArray[Any]]


class Rows(NamedTuple):
    """A file's header, its separator if it is text, the header's row from 1, and what follows."""

    header: list[str]
    separator: str
    header_row: int
    chunks: Iterator[Chunk]


def read_rows(path: Path, required: Sequence[str], hints: Sequence[str] = ()) -> Rows:
    """Opens a table whose header, below any title, is the first row with the `required` names."""
    if not path.is_file():
        raise InputError(f"{path} does not exist or is no file. Check the path.")
    with _explained(path):
        if path.suffix.lower() == ".parquet":
            return _parquet(path, required)
        readers = _sheets(path) if path.suffix.lower() == ".xlsx" else _dialects(path)
        candidates = [
            (separator, rows, number, [cell.strip() for cell in row])
            for separator, rows, top in readers
            for number, row in enumerate(top, 1)
        ]
    if not candidates:
        raise InputError(f"{path} is empty. Export it again.")
    widest = max(sum(map(bool, row)) for *_, row in candidates)

    def unlikeliness(candidate: tuple[str, Any, int, list[str]]) -> tuple[int, ...]:
        *_, number, row = candidate
        filled = sum(map(bool, row))
        # A header may leave one cell empty, above a row index. A title leaves most.
        narrow = filled < max(widest - 1, 2)
        return (
            len(_absent(required, row)),
            len(_absent(hints, row)),
            narrow,
            not filled,
            number,
            -filled,
        )

    separator, rows, number, header = min(candidates, key=unlikeliness)
    _check_header(path, header, required)
    if not separator and len({id(c[1]) for c in candidates if not _absent(required, c[3])}) > 1:
        raise InputError(f"{path} has several sheets with these columns. Put all rows on one.")
    return Rows(header, separator, number, _chunks(path, rows, number, len(header)))


def _absent(required: Sequence[str], header: Sequence[str]) -> list[str]:
    return [name for name in required if name_key(name) not in map(name_key, header)]


def _check_header(path: Path, header: Sequence[str], required: Sequence[str]) -> None:
    if absent := _absent(required, header):
        raise InputError(
            f"{path} lacks the column {listing(absent)}. Its columns are {listing(header, 12)}. "
            "Add or rename the column."
        )


Reader = tuple[str, Iterator[list[str]], Iterable[list[str]]]  # separator, all rows, the top rows


def _dialects(path: Path) -> Iterator[Reader]:
    def lines() -> Iterator[str]:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield from file

    top = list(islice(lines(), _TITLE_ROWS))
    for separator in _SEPARATORS:
        dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
        yield separator, csv.reader(lines(), strict=True, **dialect), csv.reader(top, **dialect)


def _sheets(path: Path) -> Iterator[Reader]:
    def rows(sheet: Any) -> Iterator[list[str]]:
        # Some programs store a wrong size, by which openpyxl would cut the sheet short.
        sheet.reset_dimensions()
        for row in sheet.iter_rows(values_only=True):
            yield ["" if cell is None else str(cell) for cell in row]

    for sheet in openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets:
        yield "", rows(sheet), islice(rows(sheet), _TITLE_ROWS)


def _chunks(path: Path, rows: Iterator[list[str]], number: int, width: int) -> Iterator[Chunk]:
    # A sheet does not store the empty cells at the end of a row; a text file does.
    ragged = path.suffix.lower() == ".xlsx"
    with _explained(path):
        rows = islice(rows, number, None)
        while block := list(islice(rows, _CHUNK_ROWS)):
            for at in np.flatnonzero(np.fromiter(map(len, block), int) != width).tolist():
                row = block[at]
                short = len(row) < width and not ragged and "".join(row).strip()
                if short or "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, row {number + at + 1} has {len(row)} cells and the header has "
                        f"{width}: {listing(row)}. Complete or remove the row, and put quotes "
                        "around a cell that holds the separator."
                    )
                block[at] = (row + [""] * width)[:width]
            yield Chunk(number + 1 + np.arange(len(block)), list(np.array(block, object).T))
            number += len(block)


def _parquet(path: Path, required: Sequence[str]) -> Rows:
    query = "SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM read_parquet(?)"
    result = duckdb.connect().execute(query, [literal_path(path)])
    header = [column[0].strip() for column in result.description]
    header = ["" if name.startswith("__index_level_") else name for name in header]
    _check_header(path, header, required)

    def chunks() -> Iterator[Chunk]:
        number = 0
        with _explained(path):
            while len(block := result.fetch_df_chunk(50)):
                yield Chunk(number + 1 + np.arange(len(block)), list(block.to_numpy(object).T))
                number += len(block)

    return Rows(header, "", 0, chunks())


def literal_path(path: Path) -> str:
    """Returns a path that DuckDB takes for neither a pattern nor an address."""
    return "".join(f"[{c}]" if c in "*?[" else c for c in str(path.absolute()))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8 or as xlsx.") from None
    except csv.Error as error:
        raise InputError(
            f"{path} is no valid CSV ({error}). Look for an unmatched quote."
        ) from None
    except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile, duckdb.Error) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} is cut off or damaged ({cause}). Copy it again.") from None
