"""The rows of a table file as text, in chunks, whatever its format."""

import csv
import re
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

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.encoding import UTF_8, find_encoding, open_file
from clinzoo.runtime.errors import InputError, listing, unknown
from clinzoo.runtime.progress import log

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx")
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_CHUNK_ROWS = 100_000
NUMBER_TYPES = r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*"


class Chunk(NamedTuple):
    """Some rows' numbers, their cells by column, and which cells were numbers in the file."""

    rows: NDArray[np.int64]
    columns: Sequence[NDArray[Any]]
    stored_numbers: Sequence[NDArray[np.bool_]] = ()


class Rows(NamedTuple):
    """A file's header, the header's row from 1, what follows, and how a text file is written."""

    header: list[str]
    separator: str
    header_row: int
    chunks: Iterator[Chunk]
    encoding: str = ""


class FileFormat(NamedTuple):
    """A text file's encoding and a workbook's sheet. With None, the file settles it."""

    encoding: str | None = None
    sheet: str | None = None


class _Reader(NamedTuple):
    """One way to read a file: with a separator, or from a sheet."""

    separator: str
    sheet: str
    rows: Iterator[list[str]]
    top: Iterable[list[str]]


class _Header(NamedTuple):
    """A row that may be the header. `absent` counts the required names and hints that it lacks."""

    reader: _Reader
    number: int
    cells: list[str]
    absent: tuple[int, int]


class _StoredNumber(str):
    """The text of a cell that a workbook stores as a number."""


def read_rows(
    path: Path, required: Sequence[str], hints: Sequence[str] = (), form: FileFormat | None = None
) -> Rows:
    """Opens a table whose header, below any title, is the first row with the `required` names.

    Without `form`, a text file must be UTF-8, and only its first rows are read at once.
    """
    if not path.is_file():
        raise InputError(f"{path} does not exist or is no file. Check the path.")
    with explained(path):
        if path.suffix.lower() == ".parquet":
            return _parquet(path, required)
        encoding = ""
        if path.suffix.lower() == ".xlsx":
            readers = _sheets(path, form.sheet if form else None)
        else:
            encoding = find_encoding(path, form.encoding) if form else UTF_8
            readers = _dialects(path, encoding)
        candidates = [
            _Header(
                reader,
                number,
                [cell.strip() for cell in row],
                (len(_absent(required, row)), len(_absent(hints, row))),
            )
            for reader in readers
            for number, row in enumerate(reader.top, 1)
        ]
    if not candidates:
        raise InputError(f"{path} is empty. Export it again.")
    widest = max(sum(map(bool, candidate.cells)) for candidate in candidates)

    def unlikeliness(candidate: _Header) -> tuple[int, ...]:
        filled = sum(map(bool, candidate.cells))
        # A header may leave one cell empty, above a row index. A title leaves most.
        narrow = filled < max(widest - 1, 2)
        return (*candidate.absent, narrow, not filled, candidate.number, -filled)

    best = min(candidates, key=unlikeliness)
    check_header(path, best.cells, required)
    _check_sheet(path, best, candidates)
    chunks = _chunks(path, best.reader.rows, best.number, len(best.cells))
    return Rows(best.cells, best.reader.separator, best.number, chunks, encoding)


def _check_sheet(path: Path, best: _Header, candidates: Sequence[_Header]) -> None:
    """Refuses another sheet that may hold the data as well, and names those that are not read."""
    others = [c for c in candidates if c.reader.sheet != best.reader.sheet and any(c.cells)]
    names = list(filter(None, best.cells))
    rivals = [
        other.reader.sheet
        for other in others
        if other.absent == best.absent or 2 * len(_absent(names, other.cells)) < len(names)
    ]
    if rivals:
        sheets = listing(dict.fromkeys([best.reader.sheet, *rivals]))
        raise InputError(
            f"{path} has several sheets that may hold the data: {sheets}. Name one with --sheet, "
            "or put all rows on one."
        )
    if others:
        log.warning(
            "%s: the sheet %r is read, and not %s. --sheet names another.",
            *(path, best.reader.sheet, listing(dict.fromkeys(c.reader.sheet for c in others))),
        )


def _absent(required: Sequence[str], header: Sequence[str]) -> list[str]:
    present = set(map(name_key, header))
    return [name for name in required if name_key(name) not in present]


def check_header(path: Path | str, header: Sequence[str], required: Sequence[str]) -> None:
    """Refuses a header that lacks one of the required names."""
    if absent := _absent(required, header):
        raise InputError(
            f"{path} lacks the column {listing(absent)}. Its columns are {listing(header, 12)}. "
            "Add or rename the column."
        )


def _dialects(path: Path, encoding: str) -> Iterator[_Reader]:
    def lines() -> Iterator[str]:
        with open_file(path, "rt", encoding=encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file

    top = list(filter(None, islice(lines(), _TITLE_ROWS)))
    for separator in _SEPARATORS:
        dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
        rows = csv.reader(lines(), strict=True, **dialect)
        yield _Reader(separator, "", rows, csv.reader(top, **dialect))


def _sheets(path: Path, wanted: str | None) -> Iterator[_Reader]:
    def rows(sheet: Any) -> Iterator[list[str]]:
        # Some programs store a wrong size, by which openpyxl would cut the sheet short.
        sheet.reset_dimensions()
        for row in sheet.iter_rows(values_only=True):
            yield [_sheet_text(cell) for cell in row]

    sheets = openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets
    if wanted is not None and len(sheets) > 1:
        titles = [sheet.title for sheet in sheets]
        sheets = [sheet for sheet in sheets if name_key(sheet.title) == name_key(wanted)]
        if not sheets:
            raise unknown(f"sheet of {path}:", wanted, titles)
    for sheet in sheets:
        yield _Reader("", sheet.title, rows(sheet), islice(rows(sheet), _TITLE_ROWS))


def _sheet_text(cell: object) -> str:
    if type(cell) in (int, float):
        return _StoredNumber(cell)
    return "" if cell is None else str(cell)


def _chunks(path: Path, rows: Iterator[list[str]], number: int, width: int) -> Iterator[Chunk]:
    # A sheet does not store the empty cells at the end of a row; a text file does.
    is_sheet = path.suffix.lower() == ".xlsx"
    with explained(path):
        rows = islice(rows, number, None)
        while block := list(islice(rows, _CHUNK_ROWS)):
            for at in np.flatnonzero(np.fromiter(map(len, block), int) != width).tolist():
                row = block[at]
                short = len(row) < width and not is_sheet and "".join(row).strip()
                if short or "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, row {number + at + 1} has {len(row)} cells and the header has "
                        f"{width}: {listing(row)}. Complete or remove the row, and put quotes "
                        "around a cell that holds the separator."
                    )
                block[at] = (row + [""] * width)[:width]
            columns = list(np.array(block, object).T)
            numbers = [_are_stored_numbers(cells) for cells in columns] if is_sheet else []
            yield Chunk(number + 1 + np.arange(len(block)), columns, numbers)
            number += len(block)


def _are_stored_numbers(cells: NDArray[Any]) -> NDArray[np.bool_]:
    return np.array([isinstance(cell, _StoredNumber) for cell in cells])


def _parquet(path: Path, required: Sequence[str]) -> Rows:
    query = "SELECT coalesce(COLUMNS(*)::VARCHAR, '') FROM read_parquet(?)"
    connection, files = duckdb.connect(), [literal_path(path)]
    described = connection.execute("DESCRIBE SELECT * FROM read_parquet(?)", files).fetchall()
    numeric = [bool(re.fullmatch(NUMBER_TYPES, column[1])) for column in described]
    result = connection.execute(query, files)
    header = [column[0].strip() for column in result.description]
    header = ["" if name.startswith("__index_level_") else name for name in header]
    check_header(path, header, required)

    def chunks() -> Iterator[Chunk]:
        number = 0
        with explained(path):
            while len(block := result.fetch_df_chunk(50)):
                finite = ~block.isin(["", "nan", "-nan", "inf", "-inf"]).to_numpy()
                columns, numbers = list(block.to_numpy(object).T), list((finite & numeric).T)
                yield Chunk(number + 1 + np.arange(len(block)), columns, numbers)
                number += len(block)

    return Rows(header, "", 0, chunks())


def literal_path(path: Path) -> str:
    """Returns a path that DuckDB takes for neither a pattern nor an address."""
    return "".join(f"[{c}]" if c in "*?[" else c for c in str(path.absolute()))


@contextmanager
def explained(path: Path | str) -> Iterator[None]:
    """Turns a failure to read the file into a message that names its cause."""
    try:
        yield
    except (InputError, duckdb.OutOfMemoryException):
        raise
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "such").upper().replace("CHARMAP", "such")
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8, or check any --encoding."
        ) from None
    except csv.Error as error:
        raise InputError(
            f"{path} is no valid CSV ({error}). Look for an unmatched quote."
        ) from None
    except Exception as error:
        # openpyxl passes on whatever its XML parser and its own code raise on a damaged file.
        is_workbook = str(path).lower().endswith(".xlsx") and not isinstance(error, MemoryError)
        if not (is_workbook or isinstance(error, OSError | EOFError | zlib.error | duckdb.Error)):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is cut off or damaged ({cause}). Copy it again.") from None
