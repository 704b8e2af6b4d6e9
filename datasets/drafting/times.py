"""Drafting how a table's times are written."""

from collections.abc import Sequence

import numpy as np

from clinzoo.datasets.drafting.section import Section, names
from clinzoo.datasets.drafting.survey import Column

_UNITS = {
    "seconds": "sec(ond)?s?",
    "minutes": "min(ute)?s?",
    "hours": "h|hrs?|hours?",
    "days": "days?",
}
TIME_WORDS = "|".join([r"\w*time\w*|\w*offset|t|date|onset|elapsed|when", *_UNITS.values()])


def add_time_format(section: Section, columns: Sequence[Column], has_start: bool) -> None:
    """Adds the unit of times that are numbers, and asks for an order of dates that is open."""
    moments = [column for column in columns if column.kind == "moment"]
    if moments and not has_start:
        section.doubt(f"{names(moments)} holds timestamps, so [stays] needs a `start`.")
    for column in moments:
        first, *others = column.moments.orders
        if rivals := [order for order in others if column.moments.differ(first, order).any()]:
            doubt = f"The dates of {column.name!r} may be in the order {first} or {rivals[0]}."
            section.set("date_order", first, doubt, is_off=True)
            break
    if texts := [column for column in columns if column.kind == "text"]:
        doubt = (
            f"Unless {names(texts)} holds durations such as 02:30, give the format of its dates."
        )
        section.set("date_format", "%d.%m.%Y %H:%M", doubt, is_off=True)
    numbers = [column for column in columns if column.kind == "number"]
    if numbers:
        _add_time_unit(section, numbers[0], has_start)


def _add_time_unit(section: Section, column: Column, has_start: bool) -> None:
    if has_start and not np.isnan(column.moments.seconds["ymd"]).any():
        section.doubt(f"{column.name!r} is taken for a spreadsheet's days, or for Unix seconds.")
        return
    for unit, pattern in _UNITS.items():
        if column.is_called(pattern):
            section.set("time_unit", unit)
            return
    # Few stays last longer than 1,000 hours, or than 50,000 minutes.
    longest = np.percentile(np.abs(column.numbers), 95)
    is_hourly = longest >= 3600 and not (column.numbers % 3600).any()
    unit = "seconds" if longest > 50_000 or is_hourly else "minutes" if longest > 1000 else "hours"
    doubt = (
        f"{column.name!r} is taken for the time since the stay began. Its unit is guessed from "
        f"its numbers, which reach about {longest:,.0f}."
    )
    section.set("time_unit", unit, doubt)
