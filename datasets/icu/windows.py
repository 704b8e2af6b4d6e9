"""One pass over a table of events: the rows in each case's window, and a count of the others."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from clinzoo.datasets.icu.database import Scan, query

OTHER_ITEMS = "of items that are not read"
OUTSIDE = "outside every case's window"

# Rows that are not used fall into a few groups, so only their number reaches memory. Only the rows
# of variables meet the windows, or a row in two overlapping windows would be counted twice.
_SQL = """
WITH events AS ({events}),
spans AS (SELECT *, start + to_microseconds(microseconds) AS finish FROM cases),
judged AS (
    SELECT "case", item, value, hours(start, time) AS hours, stored IS NULL AS never_stored,
        CASE WHEN vital AND value IS NOT NULL AND NOT wrong THEN e.owner END AS charted,
        CASE
            WHEN coalesce(item, -1) < 0 THEN 1
            WHEN wrong THEN 2
            WHEN "case" IS NULL OR e.icustay_id <> s.icustay_id THEN 3
            WHEN stored >= finish THEN 4
            ELSE 0
        END AS reason
    FROM events e LEFT JOIN items USING (key)
        LEFT JOIN spans s
            ON if(item >= 0, e.owner, NULL) = s.owner AND time >= start AND time < finish
)
SELECT reason, charted, count(*) AS copies,
    CASE WHEN reason = 0 THEN "case"::INTEGER END AS "case",
    CASE WHEN reason = 0 THEN item::INTEGER END AS item,
    CASE WHEN reason = 0 THEN hours END AS hours,
    CASE WHEN reason = 0 THEN value END AS value,
    reason = 0 AND never_stored AS never_stored
FROM judged GROUP BY ALL
"""
_REASONS = {1: OTHER_ITEMS, 2: "marked as errors", 3: OUTSIDE, 4: "stored after the window"}


@dataclass(frozen=True)
class Windows:
    """What was found.

    Attributes:
        rows: The rows in the windows as `case`, `hours`, `item`, `value` and `never_stored`.
        charted: The stays that have a vital sign at any time.
        ignored: By reason, how many other rows there were.
    """

    rows: pd.DataFrame
    charted: set[Any]
    ignored: Counter[str]


def read_windows(
    events: str,
    scan: Scan,
    items: pd.DataFrame,
    cases: pd.DataFrame,
    hours: float,
    *,
    closed: bool = False,
    **named: Any,
) -> Windows:
    """Reads the first `hours` of each case.

    Args:
        events: SQL that selects from {scan} the `key` of the item, the `owner`, `icustay_id`,
            `time` and `value`, whether the row is marked `wrong`, and when it was `stored`.
        scan: The table.
        items: By `key`, the `item` (-1 if it is no variable) and whether it is a `vital` sign.
        cases: `owner`, `icustay_id` and `start`. The index names the `case`. With `until`, each
            has a window of that many hours.
        hours: The length of the window.
        closed: Whether the window includes the moment at which it ends.
        **named: What else `events` refers to, as for `query`.
    """
    lengths = cases["until"] if "until" in cases else pd.Series(hours, cases.index)
    microseconds = (lengths * 3.6e9).round().astype("int64") + closed
    spans = cases[["owner", "icustay_id", "start"]].assign(microseconds=microseconds)
    groups = query(
        _SQL.replace("{events}", events),
        scan,
        "measurements",
        items=items[["key", "item", "vital"]],
        cases=spans.reset_index(names="case"),
        **named,
    )
    used = groups[groups["reason"] == 0]
    rows = used.loc[used.index.repeat(used["copies"]), ["case", "hours", "item", "value"]]
    rows = rows.assign(never_stored=used["never_stored"]).astype({"case": int, "item": int})
    counts = groups.groupby("reason")["copies"].sum()
    ignored = Counter({text: int(counts.get(number, 0)) for number, text in _REASONS.items()})
    return Windows(rows.reset_index(drop=True), set(groups["charted"].dropna()), ignored)
