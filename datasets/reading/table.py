"""A user's table as text: the header found, empty rows gone, and each row's number kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.rows import Chunk, read_rows

# Fixed-width exports pad with NUL, and joined files leave byte-order marks behind.
_BLANKS = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
MAX_ROWS = 100_000_000
MISSING = frozenset(
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "<na>", "\\n", "-", "."]
)


@dataclass(frozen=True)
class Table:
    """Stripped text by column. Each distinct cell is stored, and parsed, once.

    Attributes:
        path: The file, for messages.
        separator: What separates cells in a text file; empty for other formats.
        columns: By header as the file spells it, the cells.
        rows: Each row's number, as a spreadsheet shows it.
    """

    path: Path
    separator: str
    columns: Mapping[str, pd.Categorical]
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.columns)

    def __getitem__(self, name: str) -> pd.Categorical:
        return next(c for header, c in self.columns.items() if name_key(header) == name_key(name))

    def others(self, names: Sequence[str]) -> list[str]:
        """Returns the headers that are none of the names."""
        return [header for header in self.columns if name_key(header) not in map(name_key, names)]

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
        return Table(self.path, self.separator, columns, self.rows[kept])

    def choose(self, name: str, meanings: Mapping[str, Any]) -> NDArray[Any]:
        """Returns the meaning of each cell, in any letter case, and refuses a cell without one."""
        keys = self.distinct(name).str.lower()
        choices = ", ".join(filter(None, meanings))
        self.refuse(self.spread(name, ~keys.isin(meanings)), name, f"is unknown. Use {choices}")
        return self.spread(name, [meanings[key] for key in keys])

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
            at = int(wrong.argmax())
            count = f" ({wrong.sum():,} such rows)" if wrong.sum() > 1 else ""
            raise InputError(
                f"{self.path}, row {self.rows[at]}, column {name!r}{count}: "
                f"{listing([self[name][at]])} {problem}."
            )


def read_table(path: Path, required: Sequence[str], hints: Sequence[str] = ()) -> Table:
    """Reads CSV or TSV (perhaps gzipped), xlsx or Parquet.

    The header must hold the `required` names. `hints`, which it may hold, help to find it.
    """
    header, separator, _, chunks = read_rows(path, required, hints)
    keys = [name_key(name) for name in header]
    if twice := [
        name for name, key in zip(header, keys, strict=True) if key and keys.count(key) > 1
    ]:
        raise InputError(f"{path} has columns of the same name: {listing(twice)}. Rename them.")
    parts: list[list[pd.Categorical]] = [[] for _ in header]
    numbers = []
    for chunk in chunks:
        if chunk.rows[-1] > MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows, the limit. Export fewer.")
        columns, kept = _clean(chunk, keys)
        numbers.append(chunk.rows[kept])
        for part, column in zip(parts, columns, strict=True):
            part.append(column[kept])
    if not sum(map(len, numbers)):
        raise InputError(f"{path} has a header and no rows, so no cases. Export it again.")
    # A column without a header is a row index that pandas or R wrote, or a trailing separator.
    joined = {
        name: pd.api.types.union_categoricals(part).remove_unused_categories()
        for name, part in zip(header, parts, strict=True)
        if name
    }
    return Table(path, separator, joined, np.concatenate(numbers))


def _clean(chunk: Chunk, keys: Sequence[str]) -> tuple[list[pd.Categorical], NDArray[np.bool_]]:
    """Strips the cells, and says which rows are neither empty nor the header again."""
    columns = []
    empty, header = np.ones((2, len(chunk.rows)), bool)
    for cells, key in zip(chunk.columns, keys, strict=True):
        codes, raw = pd.factorize(cells)
        merged, distinct = pd.factorize(pd.Index(raw, dtype=str).str.strip(_BLANKS))
        columns.append(pd.Categorical.from_codes(merged[codes], distinct))
        empty &= columns[-1] == ""
        if header.any():
            header &= np.array([name_key(cell) == key for cell in distinct])[columns[-1].codes]
    return columns, ~(empty | header)
