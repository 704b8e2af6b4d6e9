"""Whether 1.250 is a little over one or a little over a thousand."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.cells import Cells
from clinzoo.datasets.reading.record import Decimal, Reading
from clinzoo.datasets.reading.table import Table

_USUAL_MARKS: dict[str, Decimal] = {";": "comma", ",": "point"}


@dataclass
class DecimalMarks:
    """Settles the decimal mark of a table's columns of numbers, and records it.

    Attributes:
        table: The table.
        role: The table's name in the record, "cases" or "events".
        columns: The columns that are read as numbers. No other column takes part.
        given: The mark that --decimal gives.
        reading: The record to fill in, or to follow.
    """

    table: Table
    role: str
    columns: Mapping[str, Cells]
    given: Decimal | None
    reading: Reading

    def __post_init__(self) -> None:
        self._semicolons = self.table.separator == ";"
        self._trained: dict[str, Decimal] = {}
        if not self.reading.stored:
            self.reading.semicolons[self.role] = self._semicolons
            self.reading.decimal_flag = self.given
        elif self.reading.semicolons.get(self.role) == self._semicolons:
            # A file with another separator was written under other regional settings.
            self._trained = self.reading.decimals.get(self.role, {})
        self._shown: set[Decimal] = set()
        self._changed: set[Decimal] = set()
        for name, cells in self.columns.items():
            if (mark := cells.mark) and not self.reading.is_unused(name):
                self._shown.add(mark)
                if mark != self._trained.get(name_key(name)):
                    self._changed.add(mark)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Returns the number in each row of a column, or NaN."""
        cells = self.columns[name]
        mark = self._follow(name) if self.reading.stored else self._guess(name)
        if mark and not self.reading.stored:
            self.reading.decimals.setdefault(self.role, {})[name_key(name)] = mark
        values = cells.comma if (cells.mark or mark) == "comma" else cells.point
        mixed = np.isnan(values) & cells.is_number
        self._refuse(name, mixed, "has another decimal mark than the rest. Use one throughout")
        return self.table.spread(name, values)

    def _guess(self, name: str) -> Decimal | None:
        """The column's own mark, else the one given, else the one that the whole file agrees on."""
        cells = self.columns[name]
        if mark := cells.mark or self.given:
            return mark
        usual = _USUAL_MARKS.get(self.table.separator)
        if usual and self._shown == {usual}:
            return usual
        # Only where commas may be decimal marks does anyone write 1.234 for a thousand.
        commas_possible = self._semicolons or "comma" in self._shown
        self._refuse(
            name,
            cells.is_ambiguous & (commas_possible | (cells.point > cells.comma)),
            "may have a decimal mark or a thousands mark, and the file does not settle which. "
            "Pass --decimal point or --decimal comma",
        )
        return "point" if cells.is_ambiguous.any() else None

    def _follow(self, name: str) -> Decimal | None:
        """The mark that each row would get alone. Other rows can only lead to an error."""
        cells = self.columns[name]
        trained = self._trained.get(name_key(name))
        is_new_flag = self.given not in (None, self.reading.decimal_flag)
        expected = self.given if is_new_flag else trained or self.given
        has_dots = (cells.point < cells.comma).any()
        if expected is None:
            guessed = self._guess(name)
            expected = "point" if has_dots and not self._semicolons else guessed
        shown = {cells.mark} if cells.mark or self.given else self._changed
        if shown - {expected, None}:
            self._refuse(
                name,
                cells.is_ambiguous,
                f"would be read with a decimal {expected}, but other cells have the other mark. "
                "Pass the file's mark with --decimal, or use one throughout",
            )
        return expected

    def _refuse(self, name: str, wrong: NDArray[np.bool_], problem: str) -> None:
        self.table.refuse(self.table.spread(name, wrong), name, problem)
