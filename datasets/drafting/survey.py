"""What the first rows of a table show about each of its columns."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.aliases import words_of
from clinzoo.datasets.names import id_key
from clinzoo.datasets.reading.cells import GAPS, Cells, parse_cells
from clinzoo.datasets.reading.rows import FileFormat, read_rows
from clinzoo.datasets.reading.table import Table, column_table, table_of
from clinzoo.datasets.reading.times import Moments, parse_moments

Kind = Literal["empty", "number", "moment", "text"]

_SAMPLE_CELLS = 2000
_ID_WORDS = r"\w*id|nr|no|number|key|mrn|csn|encounter|stay|visit|episode|patient|subject"
# These end in "id", and are no ids.
_NOT_IDS = r"fluid|acid|lipid|steroid|opioid|thyroid|covid|valid|rapid"


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a sample."""

    table: Table
    name: str

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The words of its name, which may be written as "admitTime"."""
        return words_of(re.sub(r"([a-z])([A-Z])", r"\1 \2", self.name))

    def is_called(self, pattern: str) -> bool:
        """Says whether one of its name's words fits the pattern."""
        return any(re.fullmatch(pattern, word) for word in self.words)

    @cached_property
    def is_named_like_an_id(self) -> bool:
        is_id = bool(re.fullmatch(_ID_WORDS, self.words[-1])) if self.words else False
        return is_id and not self.is_called(f"{_NOT_IDS}|length|of") and self.kind != "moment"

    @cached_property
    def counts(self) -> "pd.Series[int]":
        """How often each cell occurs that is no gap, the commonest first."""
        counts = pd.Series(self.table[self.name]).value_counts()
        counts.index = counts.index.astype(str)
        return counts[~counts.index.str.lower().isin(GAPS)]

    @property
    def filled(self) -> float:
        """The share of the rows that have a cell."""
        return float(self.counts.sum() / len(self.table))

    @property
    def is_unique(self) -> bool:
        return len(self.counts) == len(self.table)

    @cached_property
    def ids(self) -> set[str]:
        return set(map(id_key, self.counts.index))

    @cached_property
    def _sample(self) -> "pd.Series[int]":
        return self.counts.iloc[:: len(self.counts) // _SAMPLE_CELLS + 1]

    @cached_property
    def cells(self) -> Cells:
        return parse_cells(column_table(self.name, self._sample.index), self.name)

    @cached_property
    def moments(self) -> Moments:
        return parse_moments(column_table(self.name, self._sample.index), self.name)

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """Its numbers, about as often as they occur."""
        values = self.cells.comma if self.cells.mark == "comma" else self.cells.point
        values = np.repeat(values, self._sample.to_numpy())
        return values[~np.isnan(values)]

    @cached_property
    def kind(self) -> Kind:
        if self.counts.empty:
            return "empty"
        if len(self.numbers) >= self._sample.sum() / 2:
            return "number"
        is_date = ~np.isnan(self.moments.seconds[self.moments.orders[0]]) & self.cells.is_word
        return "moment" if is_date.mean() >= 0.5 else "text"


@dataclass(frozen=True, eq=False)
class Sample:
    """The first rows of a file, whose name is given from the export's folder."""

    file: str
    columns: list[Column]

    @classmethod
    def of(cls, path: Path, folder: Path) -> "Sample":
        opened = read_rows(path, [], [], FileFormat())
        table = table_of(path, opened._replace(chunks=islice(opened.chunks, 1)), allow_empty=False)
        columns = [Column(table, name) for name in table.columns]
        return cls(path.relative_to(folder).as_posix(), columns)

    def besides(self, *taken: Column | None) -> list[Column]:
        """Returns the other columns."""
        names = {column.name for column in taken if column}
        return [column for column in self.columns if column.name not in names]
