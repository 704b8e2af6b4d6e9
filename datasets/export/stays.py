"""An export's stays: their statics and labels, and which of them are cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.export.clock import Clock, TimeColumn
from clinzoo.datasets.export.layout import Layout, StaysLayout
from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.outcomes import OutcomeRule
from clinzoo.datasets.reading.case_rows import CaseColumns
from clinzoo.datasets.reading.cases import read_groups, without_totals
from clinzoo.datasets.reading.cells import GAPS, parse_cells
from clinzoo.datasets.reading.decimals import DecimalMarks
from clinzoo.datasets.reading.numbers import NumberFormat, TextValues
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.reading.rows import check_header
from clinzoo.datasets.reading.table import MISSING, Table, read_table
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log

# Databases write a date such as 1900-01-01 or 9999-12-31 for "never".
_PLAUSIBLE_HOURS = 20 * 8766


@dataclass(frozen=True)
class Stays:
    """The table of stays.

    Attributes:
        layout: Its layout.
        table: Its text.
        cases: A case for each row, without any series.
        clock: The export's clock.
        times: Under "end" and "outcome_time", those columns if the table has them.
        unread: The headers that export.toml does not name.
    """

    layout: StaysLayout
    table: Table
    cases: Cohort
    clock: Clock
    times: dict[str, TimeColumn]
    unread: Sequence[str]

    @classmethod
    def read(
        cls,
        data: Path | pd.DataFrame,
        export: Layout,
        columns: CaseColumns,
        split_column: str | None,
        text_values: TextValues,
        reading: Reading,
    ) -> "Stays":
        """Reads the table. `columns` has the roles of both the layout and the flags."""
        layout = export.stays
        if export.written_in and isinstance(data, Path):
            table, unread = _named_columns(data, export, columns)
        else:
            table = columns.open(data, "the DataFrame `stays`", layout.file_format, reading)
            unread = []
        cases = columns.read(table, NumberFormat(layout.decimal, text_values), reading)
        if unread:
            # If a static is missing from new cases, one of these may be it under another name.
            names_left = [*cases.origin.unread.get("static", ()), *unread]
            cases = replace(cases, origin=replace(cases.origin, unread={"static": names_left}))
        if split_column:
            cases = replace(cases, split_columns=read_groups(table, split_column))
        if columns.patient not in table and not reading.stored:
            log.warning(
                "%s names no patients, so each stay counts as its own patient. A patient with "
                "several stays may then be in two splits. Name the column with %s.",
                *(table.path, "`patient`" if export.written_in else "--patient-column"),
            )
        clock = Clock(table, layout, reading)
        names = {k: n for k, n in layout.named if k in ("end", "outcome_time") and n in table}
        cells = {name: parse_cells(table, name) for name in names.values()}
        marks = DecimalMarks(table, "times of the stays", cells, layout.decimal, reading)
        times = {key: clock.add(marks, name, key, layout) for key, name in names.items()}
        return cls(layout, table, cases, clock, times, unread)

    def check_rule(self, hours: float | None, rule: OutcomeRule, are_new: bool) -> None:
        """Refuses options that the stays' columns cannot serve."""
        if self.times and hours is None:
            raise InputError(
                "Give --hours, the length of the window. A stay that has the outcome or ends "
                "within it is left out."
            )
        if rule.horizon and "outcome_time" not in self.times and not are_new:
            raise InputError(
                "--horizon needs the time of the outcome. Name its column as `outcome_time` in "
                "export.toml, or with --outcome-time-column."
            )
        if rule.gap_hours and not self.times and not are_new:
            log.warning("--gap-hours does nothing: the stays have no outcome time and no end.")

    def select(
        self, hours: float, rule: OutcomeRule, starts: NDArray[np.float64] | None, are_new: bool
    ) -> tuple[Cohort, list[int]]:
        """Returns the stays that are cases, sorted by id, and their rows in the table."""
        cases, origin = self.cases, self.cases.origin
        end, onset = self.ends_and_onsets(starts)
        found = rule.apply(hours, np.where(np.isnan(onset), np.inf, onset), end)
        seen, flow = hours + rule.gap_hours, {"stays": len(cases)}
        kept = np.ones(len(cases), bool)
        if "outcome_time" in self.times:
            name = self.table.header(str(self.layout.outcome_time))
            kept &= found.free
            flow[f"no outcome in the first {seen:g} h"] = int(kept.sum())
            cases = replace(cases, label=found.label, class_names=("0", "1"))
            origin = replace(origin, outcome=rule.words(name))
        # A new stay whose outcome is still open gets a prediction, however short it is.
        if "end" in self.times and not (are_new and np.isnan(cases.label).all()):
            kept &= found.present
            flow[f"not ended in the first {seen:g} h"] = int(kept.sum())
            if (open_ended := kept & np.isnan(end) & (cases.label == 0)).any() and not are_new:
                log.warning(
                    "%s: %d stays have no %r. They count as negative, though their outcome may "
                    "be yet to come.",
                    *(self.table.path, open_ended.sum(), self.layout.end),
                )
        if are_new and not kept.all():
            log.warning(
                "%s: %d stays had the outcome or ended in the first %g h, and are left out.",
                *(self.table.path, (~kept).sum(), seen),
            )
        ids = cases.ids.tolist()
        rows = sorted(np.flatnonzero(kept).tolist(), key=lambda row: natural_key(ids[row]))
        begun = None if starts is None else starts / 3600
        return replace(cases, starts=begun, origin=replace(origin, flow=flow)).take(rows), rows

    def ends_and_onsets(
        self, starts: NDArray[np.float64] | None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Returns each row's hours until its end and until its outcome, NaN where it has none."""
        end, onset = self._hours("end", starts), self._hours("outcome_time", starts)
        if "outcome_time" in self.times:
            self._check_onsets(self.table.header(str(self.layout.outcome_time)), onset, end)
        return end, onset

    def _hours(self, key: str, starts: NDArray[np.float64] | None) -> NDArray[np.float64]:
        if key not in self.times:
            return np.full(len(self.table), np.nan)
        seconds = self.clock.seconds(self.times[key])
        if self.times[key].moments is not None and starts is not None:
            seconds = seconds - starts
        return seconds / 3600

    def _check_onsets(
        self, name: str, onset: NDArray[np.float64], end: NDArray[np.float64]
    ) -> None:
        table = self.table
        is_unknown = table.distinct(name).str.lower().isin(GAPS - MISSING - {"--", "–", "—"})
        cure = "Leave the cell empty if the outcome never happened"
        table.refuse(table.spread(name, is_unknown), name, f"is no time. {cure}")
        problem = f"is over 20 years from the stay's beginning. {cure}"
        table.refuse(np.abs(onset) > _PLAUSIBLE_HOURS, name, problem)
        if (is_late := onset > end).any():
            log.warning(
                "%s: in %d stays, first in row %d, %r is after %r. Such an outcome counts too.",
                *(table.path, is_late.sum(), table.rows[is_late][0], name, self.layout.end),
            )


def _named_columns(path: Path, export: Layout, columns: CaseColumns) -> tuple[Table, list[str]]:
    """The columns that export.toml or a flag names, and the headers of the others."""
    layout = export.stays
    named = [*layout.names, *(name for name in columns.roles if name not in ("split", ""))]
    table = read_table(path, [], named, layout.file_format)
    layout.check_header(list(table.columns), export.place())
    check_header(path, list(table.columns), [n for n in named if not isinstance(n, IfPresent)])
    table = without_totals(table, layout.id)
    keys = set(map(name_key, named))
    kept = {name: cells for name, cells in table.columns.items() if name_key(name) in keys}
    return replace(table, columns=kept), table.others(named)
