"""Staged entries to a tensor, in the database."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from clinzoo.datasets.grid import STEP_ROUNDING, Grid, check_size
from clinzoo.datasets.reading.database import fetch, store
from clinzoo.datasets.variables import Variable

# The cases are binned in batches, which bounds the memory. Each batch passes over all entries.
_BATCH_ENTRIES = 400_000
_BATCH_CELLS = 1_000_000
_MAX_BATCHES = 25


_SPANS = """SELECT rank, max(hours) FILTER (is_valued) AS last, max(hours) AS last_of_any
FROM timed JOIN valued USING (kind) WHERE rank IS NOT NULL GROUP BY rank"""

_PLACES = """SELECT kind, count(*) AS copies, hours < {early!r} AS is_early, CASE
    WHEN hours IS NULL THEN 0 WHEN rank IS NULL THEN 1
    WHEN {step} < 0 THEN 2 WHEN {step} >= {steps} THEN 3 ELSE 4 END AS place
FROM timed GROUP BY ALL"""
NO_TIME, LEFT_OUT, BEFORE, AFTER, INSIDE = range(5)

# An entry of a text variable meets a target for each level, and only the first counts its copies.
_CELLS = """
WITH placed AS (
    SELECT *, {step} AS step, amount * factor AS number FROM timed JOIN targets USING (kind)
    WHERE stay BETWEEN {first_stay} AND {last_stay} AND rank IS NOT NULL
), converted AS (
    SELECT *, if(scale = 1 AND shift = 0, number, round(number * scale + shift, 10)) AS value
    FROM placed WHERE step >= 0 AND step < {steps}
)
SELECT ((rank::BIGINT - {first}) * {steps} + step::BIGINT) * {width} + "column" AS cell, is_counted,
    if(value BETWEEN low AND high, value, 'nan'::DOUBLE) AS value,
    hash(stay, "column", hours, number, identity, further) AS identity
FROM converted"""
_REPEATS = """SELECT DISTINCT "column" FROM (
    SELECT "column" FROM timed JOIN targets USING (kind)
    WHERE "column" IN (SELECT unnest($columns)) AND rank IS NOT NULL
        AND {step} >= 0 AND {step} < {steps}
    GROUP BY rank, "column", hours, amount * factor, identity
    HAVING min(further) <> max(further))"""


class Targets(NamedTuple):
    """Some kinds of entry that go to one `column` of the series. A single number holds for all.

    An entry's value there is its amount × `factor` × `scale` + `shift`. Entries can be copies only
    if they have the same `identity`, and a copy is reported only where it `is_counted`.
    """

    kind: "pd.Index[int]"
    column: int
    factor: ArrayLike
    scale: ArrayLike
    shift: ArrayLike
    identity: ArrayLike
    is_counted: bool


class Binned(NamedTuple):
    """The series, and by variable how many values were implausible, used, or copies of another."""

    series: NDArray[np.float32]
    implausible: Counter[str]
    plausible: Counter[str]
    copies: Counter[str]


class Binner:
    """The queries of all tables' entries together.

    Args:
        connection: The database.
        queries: What `Staged.timed_entries` gave for each table.
        rows: For each case of the cohort, its row among the stays.
        starts: When each stay began, in seconds since 1970.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        queries: Sequence[str],
        rows: Sequence[int],
        starts: NDArray[np.float64],
    ) -> None:
        self.connection, self.cases = connection, len(rows)
        # The database numbers the cases in the order of their rows, so a batch is a range of stays.
        self.positions, self.stays = np.argsort(rows), np.sort(rows).astype(int)
        rank = np.full(len(starts), np.nan)
        rank[self.stays] = np.arange(self.cases)
        cases = pd.DataFrame({"stay": range(len(starts)), "rank": rank, "start": starts})
        store(connection, "cases", cases, stay="INT", rank="INT", start="DOUBLE")
        connection.execute(f"CREATE VIEW timed AS {' UNION ALL '.join(queries)}")

    def last_hours(self, is_valued: "pd.Series[bool]") -> tuple[NDArray[np.float64], float]:
        """Returns the time of each case's last value, and that of the very last entry."""
        valued = pd.DataFrame({"kind": is_valued.index, "is_valued": is_valued})
        store(self.connection, "valued", valued, kind="INT", is_valued="BOOLEAN")
        spans = fetch(self.connection, _SPANS).set_index("rank").astype(float)
        last = spans["last_of_any"].to_numpy()
        overall = float(last[np.isfinite(last)].max(initial=0))
        return spans["last"].reindex(np.argsort(self.positions)).to_numpy(), overall

    def step_of(self, grid: Grid) -> str:
        """Returns SQL for the step of the window that an entry falls in."""
        return f"floor(hours / {float(grid.step_hours)!r}::DOUBLE + {STEP_ROUNDING!r})"

    def inside_words(self, grid: Grid) -> str:
        """Names the part of a stay that is read."""
        return f"the first {grid.hours:g} h"

    def after_words(self, grid: Grid) -> str:
        """Names the time after that."""
        return f"at or after {grid.hours:g} h"

    def places(self, grid: Grid) -> pd.DataFrame:
        """Returns the `copies` of each `kind` by their `place`, and by whether they lie early."""
        sql = _PLACES.format(step=self.step_of(grid), steps=grid.steps, early=float(grid.hours) / 6)
        return fetch(self.connection, sql).astype({"kind": int, "place": int})

    def fill(
        self, grid: Grid, targets: Sequence[Targets], variables: Sequence[Variable], entries: int
    ) -> Binned:
        """Returns the series.

        Args:
            grid: The window.
            targets: Where the entries go.
            variables: The columns of the series.
            entries: How many entries lie in the window.
        """
        width = len(variables)
        check_size(self.cases, grid.steps, width)
        low, high, summed = np.reshape([(v.low, v.high, v.summed) for v in variables], (-1, 3)).T
        parts = [np.array(np.broadcast_arrays(*target), float) for target in targets]
        joined = np.hstack([np.zeros((len(Targets._fields), 0)), *parts])
        table = pd.DataFrame(joined.T, columns=Targets._fields)
        columns = table["column"].to_numpy(int)
        types = dict.fromkeys(("factor", "scale", "shift", "low", "high"), "DOUBLE")
        types |= {"kind": "INT", "column": "INT", "identity": "INT", "is_counted": "BOOLEAN"}
        bounded = table.assign(low=low[columns], high=high[columns])
        store(self.connection, "targets", bounded, **types)

        series = np.full((self.cases, grid.steps, width), np.nan, np.float32)
        counts = np.zeros((3, width), int)
        batches = max(entries / _BATCH_ENTRIES, series.size / _BATCH_CELLS, 1)
        size = max(math.ceil(self.cases / min(math.ceil(batches), _MAX_BATCHES)), 1)
        shape = {"step": self.step_of(grid), "steps": grid.steps, "width": width}
        for first in range(0, self.cases if width else 0, size):
            stays = self.stays[first : first + size]
            sql = _CELLS.format(first=first, first_stay=stays[0], last_stay=stays[-1], **shape)
            rows = fetch(self.connection, sql)
            block, found = _combined(rows, (len(stays), grid.steps, width), summed > 0)
            with np.errstate(over="ignore"):
                series[self.positions[first : first + size]] = block
            counts += found
        names = [variable.name for variable in variables]
        by_name = [Counter(dict(zip(names, count, strict=True))) for count in counts.tolist()]
        return Binned(series, *(+count for count in by_name))

    def repeated(self, grid: Grid, columns: Sequence[int]) -> list[int]:
        """Returns the columns with a value that repeats at one time, in rows that differ."""
        sql = _REPEATS.format(step=self.step_of(grid), steps=grid.steps)
        return sorted(fetch(self.connection, sql, {"columns": list(columns)})["column"])


def _combined(
    rows: pd.DataFrame, shape: tuple[int, int, int], summed: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Returns each cell's sum or mean, and by column the counts that `Binned` has.

    DuckDB has found each entry's cell. NumPy adds them up several times faster than a GROUP BY.
    """
    cell, value = rows["cell"].to_numpy(np.int64), rows["value"].to_numpy(copy=True)
    size, width = math.prod(shape), shape[-1]
    count = np.bincount(cell, minlength=size)
    crowded = np.flatnonzero(count[cell] > 1)
    copies = crowded[pd.Index(rows["identity"].to_numpy()[crowded]).duplicated()]
    value[copies] = 0
    implausible = np.flatnonzero(np.isnan(value))
    value[implausible] = 0
    np.subtract.at(count, cell[np.concatenate([copies, implausible])], 1)

    count = count.reshape(shape)
    with np.errstate(invalid="ignore"):
        block = np.bincount(cell, value, size).reshape(shape) / np.where(summed, count > 0, count)
    counted = copies[rows["is_counted"].to_numpy(bool)[copies]]
    dropped = [np.bincount(cell[own] % width, minlength=width) for own in (implausible, counted)]
    return block, np.array([dropped[0], count.sum(axis=(0, 1)), dropped[1]])
