"""Urine during bladder irrigation: what drained, less the irrigant that went in.

The two are charted apart, often in different steps, and each is many times the urine. So they are
paired before values are put into steps or compared with a plausible range.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

# Irrigant that is charted up to this long after an outflow without any belongs to that outflow.
_LATE_HOURS = 1


class Moment(NamedTuple):
    """The irrigant and the outflow that were charted at one time. NaN is not charted."""

    hours: float
    irrigant: float
    outflow: float
    rows: int


def net_of_irrigant(events: pd.DataFrame, as_charted: bool = False) -> tuple[pd.DataFrame, int]:
    """Returns the net volumes, and how many rows could not be paired.

    Args:
        events: `case`, `variable`, `hours`, `value`, and `sign`: -1 for irrigant, 1 for outflow.
        as_charted: Whether a volume whose irrigant came late counts from then, when it was known.
    """
    usable = events[events["value"] >= 0]
    sides = usable.assign(
        irrigant=usable["value"].where(usable["sign"] < 0),
        outflow=usable["value"].where(usable["sign"] > 0),
        rows=1,
    )
    by_time = sides.groupby(["case", "variable", "hours"])[["irrigant", "outflow", "rows"]]
    moments = by_time.sum(min_count=1).reset_index("hours")
    volumes = []
    unpaired = len(events)
    for (case, variable), chart in moments.groupby(["case", "variable"]):
        charted = [Moment(*row) for row in chart.to_numpy()]
        for hours, volume, rows in _volumes(charted, as_charted):
            volumes.append((case, variable, hours, volume))
            unpaired -= int(rows)
    types = {"case": int, "variable": int, "hours": float, "value": float}
    return pd.DataFrame(volumes, columns=list(types)).astype(types), unpaired


def _volumes(moments: list[Moment], as_charted: bool) -> Iterator[tuple[float, float, int]]:
    """Yields the time, net volume and number of rows whenever all irrigant so far has drained."""
    undrained = 0.0
    rows = 0
    waiting = None  # an outflow for which no irrigant is on record, so its urine is unknown
    for moment in moments:
        if pd.isna(moment.irrigant) and not rows:
            waiting = moment
            continue
        if waiting and pd.isna(moment.outflow) and moment.hours - waiting.hours <= _LATE_HOURS:
            hours = moment.hours if as_charted else waiting.hours
            moment = Moment(hours, moment.irrigant, waiting.outflow, waiting.rows + moment.rows)
        waiting = None
        rows += moment.rows
        if pd.notna(moment.irrigant):
            undrained += moment.irrigant
        if pd.notna(moment.outflow):
            undrained -= moment.outflow
            if undrained <= 0:
                yield moment.hours, abs(undrained), rows
                undrained = 0.0
                rows = 0
