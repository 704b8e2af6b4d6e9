"""When things happened, in hours since their stay began."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.export.layout import StaysLayout, TableLayout
from clinzoo.datasets.reading import units
from clinzoo.datasets.reading.cells import GAPS, Cells
from clinzoo.datasets.reading.decimals import DecimalMarks
from clinzoo.datasets.reading.record import DateOrder, Reading
from clinzoo.datasets.reading.table import Table
from clinzoo.datasets.reading.times import Moments, parse_moments
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log

Seconds = NDArray[np.float64]

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
UNIT_IN_NAME = r"(?<![a-z])(sec|second|min|minute|day)s?(?![a-z])"
_DURATION = r"^(?:(-?[0-9]+) days?,? \+?)?([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"


@dataclass(frozen=True)
class TimeColumn:
    """A column that holds either the seconds `elapsed` since each stay began, or `moments`.

    Attributes:
        role: Its name in the record of how the data was read.
        layout: How its table is written.
        elapsed: For each row, the seconds.
        moments: The timestamps, whose order of day and month may be open yet.
        later: For each row, any seconds of the day that were cut off its cell.
    """

    role: str
    layout: TableLayout
    elapsed: Seconds | None = None
    moments: Moments | None = None
    later: Seconds | float = 0.0


class Clock:
    """Reads the columns of times of one export. Add them all before asking for any.

    Args:
        stays: The table of stays.
        layout: Its layout.
        reading: The record of the order of dates, to fill in or to follow.
    """

    def __init__(self, stays: Table, layout: StaysLayout, reading: Reading) -> None:
        self.stays, self.layout, self.reading = stays, layout, reading
        self.start = layout.start if layout.start and layout.start in stays else None
        self._moments: list[Moments] = []
        self._starts: Moments | None = None

    def add(
        self,
        marks: DecimalMarks,
        name: str,
        role: str,
        layout: TableLayout,
        later: Seconds | float = 0.0,
    ) -> TimeColumn:
        """Parses a column of `marks.table`: numbers, durations as HH:MM, or timestamps."""
        table, cells = marks.table, marks.columns[name]
        if cells.is_word.any() and table.distinct(name).str.match(_DURATION).any():
            return TimeColumn(role, layout, elapsed=self._durations(table, name))
        if not cells.is_word.any() and not self._are_counted_moments(table, name, layout):
            return TimeColumn(role, layout, elapsed=self._numbers(marks, name, layout))
        moments = parse_moments(table, name, layout.date_format)
        if self.start is None:
            self._refuse_without_start(moments, cells)
        self._moments.append(moments)
        return TimeColumn(role, layout, moments=moments, later=later)

    def seconds(self, column: TimeColumn) -> Seconds:
        """Returns each row's seconds: since 1970 if the column has `moments`, and else elapsed."""
        if column.moments is None:
            return np.asarray(column.elapsed)
        seconds = self._read(column.moments, column.role, column.layout, column.later)
        if column.moments.zoned.any() != self._start_moments().zoned.any():
            raise InputError(
                f"Only one of {column.moments.name!r} in {column.moments.table.path} and "
                f"{self.start!r} in {self.stays.path} gives time zones. Give them in both, or in "
                "neither."
            )
        return seconds

    def starts(self) -> Seconds | None:
        """Returns when each stay began, in seconds since 1970, if the stays say so."""
        if self.start is None:
            return None
        if self._moments:
            seconds = self._read(self._start_moments(), "start", self.layout)
            problem = "is no time. Fill it in, or remove the stay"
            self.stays.refuse(np.isnan(seconds), self.start, problem)
            return seconds
        # No time counts from the starts, so only a split by time would miss them.
        try:
            return self._start_moments().read(self.layout.date_order)
        except InputError as error:
            log.info("The stays' beginnings are not read. %s", error)
            return None

    def _start_moments(self) -> Moments:
        if self._starts is None:
            self._starts = parse_moments(self.stays, str(self.start), self.layout.date_format)
        return self._starts

    def _are_counted_moments(self, table: Table, name: str, layout: TableLayout) -> bool:
        """Says whether numbers are moments, such as a spreadsheet's serial days."""
        if self.start is None or layout.time_unit:
            return False
        times = parse_moments(table, name, layout.date_format)
        return bool(times.known.any() and not np.isnan(times.seconds["ymd"][times.known]).any())

    def _numbers(self, marks: DecimalMarks, name: str, layout: TableLayout) -> Seconds:
        table, cells = marks.table, marks.columns[name]
        table.refuse(table.spread(name, cells.is_bound), name, "is no time. Correct it")
        numbers = marks.numbers(name)
        seconds = numbers * SECONDS[layout.time_unit or "hours"]
        for unit in set(cells.unit) - {""}:
            own = table.spread(name, cells.unit == unit)
            converted = units.convert(numbers[own], unit, "hours")
            if converted is None:
                table.refuse(own, name, "has no unit of time. Correct it")
            seconds[own] = np.round(np.asarray(converted) * SECONDS["hours"], 6)
        if not layout.time_unit and re.search(UNIT_IN_NAME, name.lower()):
            log.warning(
                "%s: %r is read as hours. If it is not, pass --time-unit.", table.path, name
            )
        if self.start and cells.is_number.any() and _holds_offsets(self.stays, self.start):
            log.warning(
                "%s: %r holds numbers, and is not used. The times of %s count from 0.",
                *(self.stays.path, self.start, table.path),
            )
        return seconds

    def _durations(self, table: Table, name: str) -> Seconds:
        cells = table.distinct(name)
        parts = cells.str.extract(_DURATION).astype(float)
        is_duration = parts[1].notna()
        if self.start:
            table.refuse(
                table.spread(name, is_duration & parts[0].isna()),
                name,
                f"may be a time of day or a duration. Add its date, or remove {self.start!r} from "
                f"{self.stays.path}",
            )
        others = table.spread(name, ~is_duration & ~cells.str.lower().isin(GAPS))
        table.refuse(others, name, "is not HH:MM like the others. Write it so")
        seconds = parts.fillna(0).to_numpy() @ [86_400, 3600, 60, 1]
        return table.spread(name, np.where(is_duration, seconds, np.nan))

    def _refuse_without_start(self, times: Moments, cells: Cells) -> None:
        table, name = times.table, times.name
        is_date = cells.is_word & ~np.isnan(times.seconds[times.orders[0]])
        table.refuse(
            table.spread(name, cells.is_word & ~is_date.any()),
            name,
            f"is not a number, nor a date in a known format. Correct it, or give {self.stays.path} "
            "a column `start` and pass --date-format",
        )
        raise InputError(
            f"{table.path}: {name!r} holds timestamps, so {self.stays.path} needs a column with "
            "each stay's beginning. Name it with --start-column, or as `start` in export.toml."
        )

    def _read(
        self, column: Moments, role: str, layout: TableLayout, later: Seconds | float = 0.0
    ) -> Seconds:
        """Reads in the order given, else the recorded one, else the one that the cells settle."""
        order = layout.date_order or self.reading.date_orders.get(role)
        shared = _shared_orders([column, self._start_moments(), *self._moments])
        if order is None and len(shared) == 1:
            order = shared[0]
        seconds = column.read(order)
        if column.differ("dmy", "mdy").any() or column.differ("dmy", "ymd").any():
            self.reading.date_orders[role] = order or column.orders[0]
        _warn_of_dates_alone(column, seconds + later)
        return seconds


def _shared_orders(columns: Sequence[Moments]) -> list[DateOrder]:
    orders = [column.orders for column in columns]
    return [order for order in orders[0] if all(order in own for own in orders)]


def _holds_offsets(stays: Table, start: str) -> bool:
    """Says whether the stays begin at small numbers other than 0, as on a clock of their own."""
    cells = stays.distinct(start)
    is_small = cells.str.fullmatch(r"-?[0-9]{1,4}(?:[.,][0-9]+)?")
    is_zero = cells.str.strip("0.,") == ""
    return bool((is_small & ~is_zero).any())


def _warn_of_dates_alone(column: Moments, seconds: Seconds) -> None:
    untimed = column.table.spread(column.name, column.known & ~column.timed)
    known = ~np.isnan(seconds)
    # A spreadsheet or a database stores a date as its midnight.
    if (seconds[known] % 86_400 == 0).all():
        untimed = known
    if untimed.any():
        log.warning(
            "%s, column %r: %d rows have no time of day, or only 00:00, so they count from "
            "midnight. That can move events into or out of the window by up to a day. Add times.",
            *(column.table.path, column.name, column.table.count(untimed)),
        )
