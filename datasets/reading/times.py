"""Cells to moments, in any spelling that is not ambiguous."""

import re
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.reading.cells import GAPS, parse_cells
from clinzoo.datasets.reading.record import DateOrder
from clinzoo.datasets.reading.table import Table
from clinzoo.runtime.errors import InputError

_DAY = 86_400
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("us")
# A spreadsheet counts days from 1899-12-30, and Unix counts seconds from 1970.
_SERIAL_OF_EPOCH = 25_569
_SERIAL_DAYS = (20_000, 120_000)
_UNIX_SECONDS = (1e8, 1e10)

_CLOCK_PARTS = (
    r"([0-9]{1,2})[:.h]?([0-5][0-9])(?:[:.]?([0-5][0-9])(?:[.,:]([0-9]+))?)?(?: ?([ap])\.?m\.?)?"
)
_CLOCK = re.sub(r"\((?!\?)", "(?:", _CLOCK_PARTS)  # the same, without its groups
_ZONE = r" ?(?:z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)"
_TIME = rf"(?:(?:t|:|,? +|,? at )(?P<clock>{_CLOCK})(?P<zone>{_ZONE})?)?"
_PARTS = r"(?P<a>[0-9]{1,4}|[a-z]{3,9})[-/., ]*(?P<b>(?<=[-/., ])[0-9]{1,2}|[a-z]{3,9})[-/., ]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_MOMENT = rf"^{_WEEKDAY}{_PARTS}(?<![0-9])(?P<c>[0-9]{{1,4}})\.?{_TIME}$"
_PLAIN = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(?::[0-5][0-9])?"
_COMPACT = r"^((?:19|2[0-9])[0-9]{2})([01][0-9])([0-3][0-9])"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, 9)
}


@dataclass(frozen=True)
class Moments:
    """A column's distinct cells as seconds since 1970, under each order of day, month and year.

    Attributes:
        table: The table.
        name: The column.
        seconds: By order, NaN where the cell is missing or is no date in that order.
        known: Whether the cell is not missing.
        zoned: Whether it has a time zone.
        timed: Whether it has a time of day.
    """

    table: Table
    name: str
    seconds: dict[DateOrder, NDArray[np.float64]]
    known: NDArray[np.bool_]
    zoned: NDArray[np.bool_]
    timed: NDArray[np.bool_]

    @property
    def orders(self) -> list[DateOrder]:
        """The orders under which the fewest cells are no date."""
        invalid = {order: np.isnan(seconds).sum() for order, seconds in self.seconds.items()}
        return [order for order, count in invalid.items() if count == min(invalid.values())]

    def differ(self, one: DateOrder, other: DateOrder) -> NDArray[np.bool_]:
        """Says which cells are not the same moment under the two orders."""
        first, second = self.seconds[one], self.seconds[other]
        return (first != second) & ~(np.isnan(first) & np.isnan(second))

    def read(self, order: DateOrder | None) -> NDArray[np.float64]:
        """Returns each row's moment. Without an order, the cells must settle it."""
        best, *others = [order] if order else self.orders
        invalid = self.known & np.isnan(self.seconds[best])
        self._refuse(
            invalid & (self.orders[0] != best) & ~np.isnan(self.seconds[self.orders[0]]),
            f"is no date in the order {best}. Pass --date-order {self.orders[0]}, or correct it",
        )
        self._refuse(
            invalid,
            "is no date and time in a known format. Write it as YYYY-MM-DD HH:MM, or give its "
            "format with --date-format, as in '%d.%m.%Y %H:%M'",
        )
        for other in others:
            self._refuse(
                self.differ(best, other),
                f"can be read in two ways, and the file does not settle the order of day, "
                f"month and year. Pass --date-order {best} or {other}, or write YYYY-MM-DD",
            )
        if self.zoned.any():
            problem = "has no time zone, and other cells have. Give all one, or none"
            self._refuse(self.known & ~self.zoned, problem)
        return self.table.spread(self.name, self.seconds[best])

    def _refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        self.table.refuse(self.table.spread(self.name, wrong), self.name, problem)


def parse_moments(table: Table, name: str, date_format: str | None = None) -> Moments:
    """Parses a column. A cell that fits `date_format`, a pattern of strptime, is read by it."""
    if not date_format and (plain := _plain_moments(table, name)):
        return plain
    cells = _tidy(table.distinct(name))
    parts = cells.str.extract(_MOMENT)
    # Dates and clock times repeat far more often than moments do, so each is parsed apart.
    date_of, dates = pd.factorize((parts["a"] + " " + parts["b"] + " " + parts["c"]).fillna("  "))
    clock_of, clocks = pd.factorize(parts["clock"].fillna("0:00"))
    zone_of, zones = pd.factorize(parts["zone"].fillna(""))
    clock = _clock_seconds(pd.Series(clocks, dtype=str))[clock_of]
    clock -= np.array([_zone_seconds(zone) for zone in zones])[zone_of]
    zoned, timed = parts["zone"].notna().to_numpy(), parts["clock"].notna().to_numpy()

    exact = np.full(len(cells), np.nan)
    if parts["a"].isna().any():
        exact = _counted_seconds(table, name)
    if date_format:
        formatted = _formatted_seconds(table.distinct(name), date_format)
        exact = np.where(np.isnan(formatted), exact, formatted)
        zoned = np.where(np.isnan(formatted), zoned, "%z" in date_format.lower())
    is_exact = ~np.isnan(exact)
    seconds = {
        order: np.where(is_exact, exact, _days(list(dates), order)[date_of] + clock)
        for order in get_args(DateOrder)
    }
    known = ~cells.isin(GAPS).to_numpy()
    return Moments(table, name, seconds, known, zoned, timed | is_exact)


def _plain_moments(table: Table, name: str) -> Moments | None:
    """Reads a column that is all YYYY-MM-DD HH:MM, as most are, without taking it apart."""
    cells = table.distinct(name)
    known = (cells != "").to_numpy()
    if not cells[known].str.fullmatch(_PLAIN).all():
        return None
    seconds = _seconds(cells, "ISO8601")
    if np.isnan(seconds[known]).any():
        return None
    by_order = dict.fromkeys(get_args(DateOrder), seconds)
    return Moments(table, name, by_order, known, np.zeros_like(known), timed=known)


def _tidy(cells: "pd.Series[str]") -> "pd.Series[str]":
    cells = cells.str.lower().str.replace(r"\s+", " ", regex=True)
    cells = cells.str.replace(r"([0-9])(?:st|nd|rd|th)\b", r"\1", regex=True)
    cells = cells.str.replace(
        _COMPACT + r"(?:[t ]([0-9].*)|([0-9]{4}|[0-9]{6}))?$", r"\1-\2-\3 \4\5", regex=True
    )
    return cells.str.rstrip()


def _clock_seconds(clocks: "pd.Series[str]") -> NDArray[np.float64]:
    """Seconds since midnight. 24:00 is the end of the day, and anything later is no time."""
    parts = clocks.str.extract(f"^{_CLOCK_PARTS}$")
    hour, minute, second = parts[[0, 1, 2]].astype(float).fillna(0).to_numpy().T
    fraction = ("0." + parts[3].fillna("0")).astype(float).to_numpy()
    hour = np.where((parts[4] == "p") & (hour < 12), hour + 12, hour)
    hour = np.where((parts[4] == "a") & (hour == 12), 0, hour)
    seconds = 3600 * hour + 60 * minute + second + fraction
    return np.where(seconds <= _DAY, seconds, np.nan)


def _zone_seconds(zone: str) -> float:
    digits = re.sub("[^0-9]", "", zone).ljust(4, "0")
    return (3600 * int(digits[:2]) + 60 * int(digits[2:])) * (-1 if "-" in zone else 1)


def _counted_seconds(table: Table, name: str) -> NDArray[np.float64]:
    """The moments of cells that are a spreadsheet's serial days, or Unix seconds."""
    cells = parse_cells(table, name)
    count = np.where(cells.unit == "", np.fmin(cells.point, cells.comma), np.nan)
    is_serial = (count >= _SERIAL_DAYS[0]) & (count < _SERIAL_DAYS[1])
    is_unix = (count >= _UNIX_SECONDS[0]) & (count < _UNIX_SECONDS[1])
    # A serial day is a rounded fraction, and 09:00 must not become 08:59:59.9.
    serial = np.round((count - _SERIAL_OF_EPOCH) * _DAY)
    return np.where(is_serial, serial, np.where(is_unix, count, np.nan))


def _formatted_seconds(cells: "pd.Series[str]", date_format: str) -> NDArray[np.float64]:
    try:
        if "%" not in date_format:
            raise ValueError("it has no % code")
        return _seconds(cells, date_format)
    except (ValueError, re.error) as error:
        raise InputError(
            f"--date-format {date_format!r} is no pattern of strptime ({error}). Write it like "
            "'%d.%m.%Y %H:%M'."
        ) from None


def _days(dates: list[str], order: DateOrder) -> NDArray[np.float64]:
    """Each date's midnight in seconds. `order` decides only what a date leaves open."""
    spelled = []
    for a, b, c in (date.split(" ") for date in dates):
        if a.isalpha():
            own = "mdy"
        elif len(a) == 4:
            own = "ymd"
        else:
            own = "dmy" if b.isalpha() else order
        part = dict(zip(own, (a, b, c), strict=True))
        year = (
            part["y"] if len(part["y"]) != 2 else ("20" if part["y"] < "69" else "19") + part["y"]
        )
        spelled.append(
            f"{year}-{_MONTH_NUMBERS.get(part['m'], part['m'])}-{part['d']}" * (len(year) == 4)
        )
    return _seconds(pd.Series(spelled, dtype=str), "%Y-%m-%d")


def _seconds(texts: "pd.Series[str]", form: str) -> NDArray[np.float64]:
    moments = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
    return np.asarray((moments - _EPOCH).dt.total_seconds(), np.float64)
