"""A user's table as text: the header found, empty rows gone, and each row's number kept."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.limits import check_count, check_length
from clinzoo.datasets.reading.rows import Chunk, FileFormat, Rows, read_rows
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

# Fixed-width exports pad with NUL, and joined files leave byte-order marks behind.
BLANKS = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
MISSING = frozenset(
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "<na>", "\\n", "-", "."]
)


@dataclass(frozen=True)
class Table:
    """Stripped text by column. Each distinct cell is stored, and parsed, once.

    Attributes:
        path: The file, or what a DataFrame is called, for messages.
        separator: What separates cells in a text file; empty for other formats.
        columns: By header as the file spells it, the cells.
        rows: Each row's number, as a spreadsheet shows it.
        stored_numbers: By header, which cells were numbers already, and not text. Their text
            has a decimal point and no thousands mark.
        stored_categories: The headers of the columns that were categories already.
        skipped: By reason, how many rows of the file are not here.
    """

    path: Path | str
    separator: str
    columns: Mapping[str, pd.Categorical]
    rows: NDArray[np.int64]
    stored_numbers: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    stored_categories: Sequence[str] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.columns)

    def __getitem__(self, name: str) -> pd.Categorical:
        return self.columns[self.header(name)]

    def header(self, name: str) -> str:
        """Returns a column's name as the table spells it."""
        if name in self.columns:
            return str(name)
        return next(header for header in self.columns if name_key(header) == name_key(name))

    def is_stored_number(self, name: str) -> NDArray[np.bool_]:
        """Says which of a column's cells were numbers already."""
        return self.stored_numbers.get(self.header(name), np.zeros(len(self), bool))

    def others(self, names: Sequence[str]) -> list[str]:
        """Returns the headers that are none of the names."""
        keys = set(map(name_key, names))
        return [header for header in self.columns if name_key(header) not in keys]

    def text(self, name: str) -> NDArray[Any]:
        """Returns a column's cells."""
        return np.asarray(self[name], dtype=object)

    def distinct(self, name: str) -> "pd.Series[str]":
        """Returns a column's distinct cells. `spread` takes what is made of them to the rows."""
        return pd.Series(self[name].categories, dtype=str)

    def spread(self, name: str, by_distinct: Any) -> NDArray[Any]:
        """Returns, for each row, the entry of `by_distinct` that belongs to its cell."""
        return np.asarray(by_distinct)[self[name].codes]

    def take(self, kept: NDArray[np.bool_]) -> "Table":
        """Returns the rows where `kept` is true."""
        columns = {name: c[kept].remove_unused_categories() for name, c in self.columns.items()}
        numbers = {name: cells[kept] for name, cells in self.stored_numbers.items()}
        return replace(self, columns=columns, rows=self.rows[kept], stored_numbers=numbers)

    def choose(self, name: str, meanings: Mapping[str, Any]) -> NDArray[Any]:
        """Returns the meaning of each cell, in any letter case, and refuses a cell without one."""
        keys = self.distinct(name).str.lower()
        choices = ", ".join(filter(None, meanings))
        self.refuse(self.spread(name, ~keys.isin(meanings)), name, f"is unknown. Use {choices}")
        return self.spread(name, [meanings[key] for key in keys])

    def without(self, dropped: NDArray[np.bool_], reason: str) -> "Table":
        """Returns the other rows, with the dropped ones counted in `skipped`."""
        if not dropped.any():
            return self
        count = self.skipped.get(reason, 0) + int(dropped.sum())
        return replace(self.take(~dropped), skipped={**self.skipped, reason: count})

    def check_unique(self, name: str, ignore_case: bool = False) -> None:
        """Refuses an empty or repeated cell in a column."""
        cells = pd.Series(self.text(name))
        self.refuse((cells == "").to_numpy(), name, "is empty. Fill it in, or remove the row")
        keys = cells.map(name_key) if ignore_case else cells
        if (repeats := keys.duplicated().to_numpy()).any():
            first = self.rows[(keys == keys[repeats].iloc[0]).to_numpy()][0]
            self.refuse(repeats, name, f"is a duplicate of row {first}. Keep one row for each")

    def refuse(self, wrong: NDArray[np.bool_], name: str, problem: str) -> None:
        """Raises an error that names the first wrong row and counts the others, if any is wrong."""
        if wrong.any():
            row, column, cell = self.first(wrong, name)
            count = f" ({self.count(wrong):,} such rows)" if self.count(wrong) > 1 else ""
            raise InputError(
                f"{self.path}, row {row}, column {column!r}{count}: {listing([cell])} {problem}."
            )

    def count(self, chosen: NDArray[np.bool_]) -> int:
        """Returns how many of the file's rows are chosen."""
        return int(chosen.sum())

    def first(self, chosen: NDArray[np.bool_], name: str) -> tuple[int, str, str]:
        """Returns the row, column and text of a column's first chosen cell, for a message."""
        at = int(chosen.argmax())
        return int(self.rows[at]), name, str(self[name][at])


def read_table(
    path: Path,
    required: Sequence[str],
    hints: Sequence[str] = (),
    form: FileFormat | None = None,
    allow_empty: bool = False,
) -> Table:
    """Reads CSV or TSV (perhaps gzipped), xlsx or Parquet.

    The header must hold the `required` names. `hints`, which it may hold, help to find it.
    """
    opened = read_rows(path, required, hints, form or FileFormat())
    check_length(path)
    return table_of(path, opened, allow_empty)


def table_of(path: Path, opened: Rows, allow_empty: bool) -> Table:
    """Reads the rest of a file that `read_rows` has opened."""
    header, separator, chunks = opened.header, opened.separator, opened.chunks
    check_names(path, header)
    keys = [name_key(name) for name in header]
    parts = [[stripped(np.zeros(0, np.intp), [])] for _ in header]
    number_parts: dict[int, list[NDArray[np.bool_]]] = {}
    rows = [np.zeros(0, np.int64)]
    skipped: Counter[str] = Counter()
    for chunk in chunks:
        check_count(chunk.rows[-1] - opened.header_row, f"{path} has")
        columns, is_empty, is_header = _clean(chunk, keys)
        kept = ~(is_empty | is_header)
        skipped["that are empty"] += int(is_empty.sum())
        skipped["that repeat the header"] += int((is_header & ~is_empty).sum())
        rows.append(chunk.rows[kept])
        for part, column in zip(parts, columns, strict=True):
            part.append(column[kept])
        for at, is_number in enumerate(chunk.stored_numbers):
            number_parts.setdefault(at, []).append(is_number[kept])
    if not sum(map(len, rows)) and not allow_empty:
        raise InputError(f"{path} has a header and no rows, so no cases. Export it again.")
    joined = [pd.api.types.union_categoricals(part).remove_unused_categories() for part in parts]
    for at, column in enumerate(joined):
        if not header[at]:
            _check_unnamed(path, at, column)
    return Table(
        path=path,
        separator=separator,
        columns={name: column for name, column in zip(header, joined, strict=True) if name},
        rows=np.concatenate(rows),
        stored_numbers={header[at]: np.concatenate(part) for at, part in number_parts.items()},
        skipped=dict(+skipped),
    )


def _check_unnamed(path: Path, at: int, column: pd.Categorical) -> None:
    """A trailing separator, or the row numbers that pandas and R write, need no warning."""
    cells = column.categories[column.categories != ""]
    numbers = pd.to_numeric(pd.Series(cells), errors="coerce")
    counts_rows = len(cells) == len(column) and numbers.min() in (0, 1)
    if len(cells) and not (counts_rows and (np.diff(np.sort(numbers)) == 1).all()):
        warn_of_unnamed(path, at)


def warn_of_unnamed(path: Path | str, at: int) -> None:
    """Says that the column at this position is not read."""
    log.warning(
        "%s: column %d has values and no header, so it is not read. Give it a name to use it.",
        *(path, at + 1),
    )


def check_names(path: Path | str, header: Sequence[str]) -> None:
    """Refuses two columns of the same name."""
    counts = Counter(map(name_key, header))
    if twice := [name for name in header if name and counts[name_key(name)] > 1]:
        raise InputError(f"{path} has columns of the same name: {listing(twice)}. Rename them.")


def stripped(codes: NDArray[np.intp], cells: Any) -> pd.Categorical:
    """Returns the column `cells[codes]`, without the blanks around each cell."""
    merged, distinct = pd.factorize(pd.Index(cells, dtype=str).str.strip(BLANKS))
    return pd.Categorical.from_codes(merged[codes], distinct)


def column_table(name: str, cells: Any) -> Table:
    """Returns a table whose one column holds the texts."""
    column = stripped(*pd.factorize(np.asarray(cells, object)))
    return Table("", "", {name: column}, np.arange(len(column)))


def _clean(
    chunk: Chunk, keys: Sequence[str]
) -> tuple[list[pd.Categorical], NDArray[np.bool_], NDArray[np.bool_]]:
    """Strips the cells, and says which rows are empty and which are the header again."""
    columns = []
    empty, header = np.ones((2, len(chunk.rows)), bool)
    for cells, key in zip(chunk.columns, keys, strict=True):
        columns.append(stripped(*pd.factorize(cells)))
        distinct = columns[-1].categories
        empty &= columns[-1] == ""
        if header.any():
            header &= np.array([name_key(cell) == key for cell in distinct])[columns[-1].codes]
    return columns, empty, header
