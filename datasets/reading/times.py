"""Cells to moments, in any spelling that is not ambiguous."""

import re
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.reading.table import MISSING, Table

DateOrder = Literal["dmy", "mdy", "ymd"]

_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("us")
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)"
_TIME = rf"(?:(?:t|:|,? +|,? at )(?P<clock>{_CLOCK})(?P<zone>{_ZONE})?)?"
_PARTS = r"(?P<a>[0-9]{1,4}|[a-z]{3,9})[-/., ]*(?P<b>(?<=[-/., ])[0-9]{1,2}|[a-z]{3,9})[-/., ]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_MOMENT = rf"^{_WEEKDAY}{_PARTS}(?<![0-9])(?P<c>[0-9]{{1,4}})\.?{_TIME}$"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, 9)
}


def looks_like_dates(table: Table, name: str) -> bool:
    """Says whether a column holds dates rather than numbers or durations."""
    cells = _tidy(table.distinct(name))
    return bool(cells.str.match(_MOMENT).any())


def read_times(
    table: Table, name: str, order: DateOrder | None
) -> tuple[NDArray[np.float64], bool]:
    """Returns a column as seconds since 1970, NaN where missing, and whether it has time zones.

    Args:
        table: The table.
        name: The column.
        order: Of day, month and year. By default the cells settle it, or an error asks for it.
    """
    cells = _tidy(table.distinct(name))
    known = ~cells.isin(MISSING).to_numpy()
    parts = cells.str.extract(_MOMENT)
    # Dates and clock times repeat far more often than moments do, so each is parsed apart.
    date_of, dates = pd.factorize((parts["a"] + " " + parts["b"] + " " + parts["c"]).fillna("  "))
    readings = {o: _days(list(dates), o)[date_of] for o in get_args(DateOrder)}
    clock_of, clocks = pd.factorize(
        parts["clock"].fillna("0:00").str.replace(",", ".") + parts["zone"].fillna("")
    )
    clock = _seconds("1970-01-01 " + pd.Series(clocks, dtype=str).str.upper(), "mixed")[clock_of]

    def refuse(wrong: NDArray[np.bool_], problem: str) -> None:
        table.refuse(table.spread(name, wrong), name, problem)

    invalid = {o: known & np.isnan(days + clock) for o, days in readings.items()}
    best = order or min(invalid, key=lambda o: invalid[o].sum())
    refuse(invalid[best], "is no date and time like the others. Write it as YYYY-MM-DD HH:MM")
    for other in () if order else readings:
        if not invalid[other].any():
            refuse(
                known & (readings[other] != readings[best]),
                f"can be read in two ways, and the file does not settle the order of day, "
                f"month and year. Pass --date-order {best} or {other}, or write YYYY-MM-DD",
            )
    zoned = parts["zone"].notna().to_numpy()
    if zoned.any():
        refuse(known & ~zoned, "has no time zone, and other cells have. Give all one, or none")
    return table.spread(name, readings[best] + clock), bool(zoned.any())


def _tidy(cells: "pd.Series[str]") -> "pd.Series[str]":
    cells = cells.str.lower().str.replace(r"\s+", " ", regex=True)
    cells = cells.str.replace(r"(?<=[0-9])(?:st|nd|rd|th)\b", "", regex=True)
    return cells.str.replace(
        re.compile(r"^((?:19|2[0-9])[0-9]{2})([01][0-9])([0-3][0-9])(?=[t ][0-9]+:)"),
        r"\1-\2-\3",
        regex=True,
    )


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
