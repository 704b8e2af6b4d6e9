"""A user's own export: a long table of events, and a table with one row a stay."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.progress import log, stage
from clinzoo.datasets.reading.cases import read_patients, read_split
from clinzoo.datasets.reading.classes import read_labels
from clinzoo.datasets.reading.folders import find_file
from clinzoo.datasets.reading.numbers import (
    Decimal,
    NumberFormat,
    TextValues,
    read_measurements,
)
from clinzoo.datasets.reading.rows import SUFFIXES
from clinzoo.datasets.reading.statics import read_statics
from clinzoo.datasets.reading.table import Table, read_table
from clinzoo.datasets.reading.times import DateOrder
from clinzoo.datasets.sources.events_clock import hours_since_start
from clinzoo.datasets.variables import Variable, read_variables


def load(
    path: Path,
    *,
    hours: float | None = None,
    step_hours: float = 1,
    variables: str | None = None,
    stay_column: str = "stay_id",
    time_column: str = "time",
    variable_column: str = "variable",
    value_column: str = "value",
    patient_column: str = "patient_id",
    label_column: str = IfPresent("label"),
    start_column: str = IfPresent("start"),
    categorical: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    text_values: TextValues = "refuse",
    decimal: Decimal | None = None,
    date_order: DateOrder | None = None,
) -> Cohort:
    """Reads events.* and stays.* from a folder. Every other column of the stays is a static."""
    Grid(step_hours if hours is None else hours, step_hours)  # refuses before the long read
    files = [find_file(path, stem, SUFFIXES) for stem in ("stays", "events")]
    named = (label_column, start_column, *categorical, *ignore_columns)
    required = [name for name in named if not isinstance(name, IfPresent)]
    stays = read_table(files[0], [stay_column, patient_column, *required])
    stays.check_unique(stay_column)
    patients, split = read_patients(stays, patient_column), read_split(stays)
    static_names = stays.others(
        (stay_column, patient_column, label_column, start_column, "split", *ignore_columns)
    )
    numbers = NumberFormat(decimal, text_values)
    statics = read_statics(stays, static_names, categorical, numbers)
    label = (
        read_labels(stays, label_column) if label_column in stays else np.full(len(stays), np.nan)
    )

    with stage(f"Reading {files[1]}"):
        events = read_table(files[1], [stay_column, time_column, variable_column, value_column])
    ignored: Counter[str] = Counter()

    def keep(kept: NDArray[np.bool_], reason: str) -> Table:
        ignored[reason] += int((~kept).sum())
        return events if kept.all() else events.take(kept)

    events = keep(_stay_of(events, stays, stay_column, warn=True) >= 0, "of unknown stays")
    known = read_variables(variables) if variables else _variables(events, variable_column)
    events = keep(events.text(variable_column) != "", "without a variable")
    events = keep(
        _positions(events, variable_column, known) >= 0, "of variables that --variables lacks"
    )
    if not len(events):
        raise InputError(
            f"{events.path} has no event of a known variable. Check its column "
            f"{variable_column!r}, and --variables."
        )
    case = _stay_of(events, stays, stay_column)
    time = hours_since_start(events, time_column, stays, start_column, case, decimal, date_order)
    value, is_text = read_measurements(events, value_column, numbers)
    grid = Grid(_span(time, step_hours) if hours is None else hours, step_hours)
    step = grid.step_of(time)
    left = np.ones(len(events), bool)
    for reason, dropped in {
        "with text for a value": is_text,
        "without a value": np.isnan(value),
        "without a time": np.isnan(time),
        "before the stay began": step < 0,
        f"at or after {grid.hours:g} h": step >= grid.steps,
    }.items():
        ignored[reason] = int((left & dropped).sum())
        left &= ~dropped
    if not left.any():
        raise InputError(
            f"{events.path}: no value lies in the first {grid.hours:g} h of its stay. "
            f"{time_column!r} must be hours since the stay began, or a timestamp if the stays "
            f"have {start_column!r}."
        )

    ids = stays.text(stay_column)
    order = np.array(sorted(range(len(ids)), key=lambda row: natural_key(ids[row])))
    rows = {"case": np.argsort(order)[case], "hours": time, "value": value}
    rows["variable"] = _positions(events, variable_column, known)
    series, implausible = grid.fill(pd.DataFrame(rows), len(ids), known)
    if unseen := [v.name for at, v in enumerate(known) if np.isnan(series[..., at]).all()]:
        log.warning("%s has no value in the window for %s.", events.path, listing(unseen))
    return Cohort(
        ids=ids[order],
        patients=patients[order],
        split=None if split is None else split[order],
        series=series,
        static=statics.values[order],
        label=label[order],
        variables=[variable.name for variable in known],
        static_names=static_names,
        step_hours=step_hours,
        units={variable.name: variable.unit for variable in known},
        categories=statics.categories,
        origin=Origin(
            source=str(path),
            options={"hours": grid.hours},
            flow={"stays": len(ids)},
            implausible=implausible,
            ignored=dict(+ignored),
            labels_from=f"{stays.path} as the column {label_column!r}, or pass --label-column",
        ),
    )


def _stay_of(events: Table, stays: Table, column: str, warn: bool = False) -> NDArray[np.int64]:
    """Each event's row in the stays, or -1.

    A spreadsheet may have turned 007 into 7 or 7.0 in one file. That is matched where it is safe.
    """

    def loose(name: str) -> str:
        return re.sub(r"^0*([0-9]+)(?:[.,]0+)?$", r"\1", name.casefold())

    exact = {name: row for row, name in enumerate(stays.text(column))}
    counts = Counter(map(loose, exact))
    alike = {loose(name): row for name, row in exact.items() if counts[loose(name)] == 1}
    names = events.distinct(column)
    rows = np.array([exact.get(name, alike.get(loose(name), -1)) for name in names])
    found = events.spread(column, rows)
    if warn and (found < 0).all():
        raise InputError(
            f"No {column!r} of {events.path}, such as {listing(names, 3)}, is in {stays.path}, "
            f"which has {listing(exact, 3)}. Use the same ids in both."
        )
    if warn and (found < 0).any():
        log.warning(
            "%s: %d events belong to unknown stays and are left out: %s. Add those stays to %s.",
            *(events.path, (found < 0).sum(), listing(names[rows < 0], 3), stays.path.name),
        )
    return found


def _variables(events: Table, column: str) -> list[Variable]:
    """One variable for all spellings of a name, under its commonest, in alphabetical order."""
    counts = (
        pd.Series(events[column])
        .value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
    )
    spellings: dict[str, list[str]] = {}
    for name in counts.index:
        spellings.setdefault(name_key(name), []).append(name)
    spellings.pop("", None)
    if merged := [" = ".join(names) for names in spellings.values() if len(names) > 1]:
        log.info("Spellings taken as one variable: %s.", listing(merged))
    return [Variable(spellings[key][0]) for key in sorted(spellings, key=natural_key)]


def _positions(events: Table, column: str, known: Sequence[Variable]) -> NDArray[np.int64]:
    positions = {name_key(variable.name): at for at, variable in enumerate(known)}
    return events.spread(column, [positions.get(name_key(n), -1) for n in events.distinct(column)])


def _span(time: NDArray[np.float64], step_hours: float) -> float:
    """The shortest window that holds every event."""
    last = np.nanmax(time[np.isfinite(time)], initial=0)
    hours = (math.floor(round(last / step_hours, 9)) + 1) * step_hours
    log.warning(
        "No --hours was given, so the window holds every event: %g h. Events from after the "
        "moment of prediction would leak the outcome.",
        hours,
    )
    return hours
