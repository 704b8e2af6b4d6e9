"""When each of a user's events happened, in hours since its stay began."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.reading.numbers import Decimal, read_numbers
from clinzoo.datasets.reading.table import MISSING, Table
from clinzoo.datasets.reading.times import DateOrder, looks_like_dates, read_times

_DURATION = r"^(?:([0-9]+) days?,? )?([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"


def hours_since_start(
    events: Table,
    time: str,
    stays: Table,
    start: str,
    stay_of: NDArray[np.int64],
    decimal: Decimal | None,
    order: DateOrder | None,
) -> NDArray[np.float64]:
    """Reads the column `time`, which holds hours, durations as HH:MM, or timestamps."""
    if looks_like_dates(events, time):
        if start not in stays:
            raise InputError(
                f"{events.path}: {time!r} holds timestamps, so {stays.path} needs the column "
                f"{start!r} with each stay's beginning. Add it, or pass --start-column."
            )
        moments, zoned = read_times(events, time, order)
        starts, starts_zoned = read_times(stays, start, order)
        stays.refuse(np.isnan(starts), start, "is no time. Fill it in, or remove the stay")
        if zoned != starts_zoned:
            raise InputError(
                f"Only one of {events.path} and {stays.path} gives time zones. Give them in both "
                f"{time!r} and {start!r}, or in neither."
            )
        return (moments - starts[stay_of]) / 3600
    cells = events.distinct(time)
    parts = cells.str.extract(_DURATION).astype(float)
    if (is_duration := parts[1].notna()).any():
        if start in stays:
            problem = (
                f"may be a time of day or a duration. Add its date, or remove {start!r} from "
                f"{stays.path.name}"
            )
            events.refuse(events.spread(time, is_duration), time, problem)
        others = ~is_duration & ~cells.str.lower().isin(MISSING)
        events.refuse(
            events.spread(time, others), time, "is not HH:MM like the others. Write it so"
        )
        hours = pd.Series(parts.fillna(0).to_numpy() @ [24, 1, 1 / 60, 1 / 3600])
        return events.spread(time, hours.where(is_duration))
    return read_numbers(events, time, decimal)
