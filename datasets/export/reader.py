"""An export to a cohort, from top to bottom: count, name, stage, select and bin."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.export import rolling, stand_ins
from clinzoo.datasets.export.binning import Binner
from clinzoo.datasets.export.census import Census, CensusTaker
from clinzoo.datasets.export.layout import Layout
from clinzoo.datasets.export.levels import (
    find_levels,
    is_unused,
    level_names,
    warn_of_unseen_levels,
    with_levels,
)
from clinzoo.datasets.export.names import StayIds, find_variables, variable_positions
from clinzoo.datasets.export.quantities import unit_in_name
from clinzoo.datasets.export.series import SeriesBuilder, whole_span
from clinzoo.datasets.export.staging import Staged
from clinzoo.datasets.export.stays import Stays
from clinzoo.datasets.export.usual import LONG_CURE
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.meanings import Knowledge
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.outcomes import OutcomeRule
from clinzoo.datasets.reading.database import connect
from clinzoo.datasets.reading.limits import check_count
from clinzoo.datasets.reading.numbers import TextValues
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.variables import Variable
from clinzoo.runtime.errors import InputError, listing


@dataclass(frozen=True, kw_only=True)
class ExportReader:
    """What the flags say about reading the measurements.

    Attributes:
        layout: The export.
        hours: The window, or None for one that holds every event.
        step_hours: The length of a step.
        rule: When an outcome counts.
        whole_stays: Whether to keep every step of each stay, and not its first window.
        expected: The variables to read. Without any, all are read.
        expected_by: What expects them, for messages.
        roles: The columns of the stays that are no statics.
        categorical: The statics and variables whose values are levels.
        ignored: The columns to leave out.
        text_values: What to do with text among numbers.
        knowledge: What is known of clinical variables.
        reading: The record to fill in, or to follow.
    """

    layout: Layout
    hours: float | None
    step_hours: float
    rule: OutcomeRule
    whole_stays: bool = False
    expected: Sequence[Variable]
    expected_by: str
    roles: Sequence[str]
    categorical: Sequence[str]
    ignored: Sequence[str]
    text_values: TextValues
    knowledge: Knowledge
    reading: Reading

    def read(self, stays: Stays, tables: Sequence[Path | pd.DataFrame]) -> Cohort:
        """Returns the cohort. `tables` has the data of each of the layout's measurements."""
        reading = self.reading
        if self.whole_stays:
            rolling.check_columns(stays, reading.stored)
        stays.check_rule(self.hours, self.rule, reading.stored)
        with connect() as connection:
            connection.execute(stand_ins.MACROS)
            censuses = self._count(connection, stays, tables)
            ignored = sum((census.ignored for census in censuses), Counter[str]())
            found = pd.concat([census.kinds for census in censuses], ignore_index=True)
            self._check_flags(stays, censuses, found)
            known, kinds = self._name(found, censuses, ignored)

            staged = []
            for entries in (census.entries for census in censuses):
                own = kinds[kinds["table"] == entries.number]
                staged.append(Staged.of(entries, own, stays.clock, self.text_values, reading))
            kinds, is_valued = self._with_values(kinds, staged, ignored)

            starts = stays.clock.starts()
            if self.whole_stays:
                cases, rows = rolling.all_stays(stays, starts)
            else:
                cases, rows = stays.select(self.hours or 0, self.rule, starts, reading.stored)
            queries = [table.timed_entries(stays.clock) for table in staged]
            begun = np.zeros(len(stays.table)) if starts is None else starts
            binner = Binner(connection, queries, rows, begun)
            last_hours, last_of_all = binner.last_hours(is_valued)
            grid = Grid(self.hours or whole_span(last_of_all, self.step_hours), self.step_hours)
            filled, steps = grid, None
            if self.whole_stays:
                filled = Grid(self.step_hours, self.step_hours)
                steps = rolling.steps_of(
                    stays, starts, rows, last_hours, filled, self.rule.horizon, reading.stored
                )
                binner = rolling.StepBinner(binner, steps)
            builder = SeriesBuilder(binner, staged, filled, self.knowledge, reading, ignored)
            binned, columns = builder.build(kinds[is_valued], known, complete=not self.expected)

        ignored.update({f"of the stays {why}": n for why, n in stays.table.skipped.items()})
        unread, absent = self._unmatched(censuses, found, known)
        origin = replace(
            cases.origin,
            options={**cases.origin.options, "hours": grid.hours, "reading": reading.as_json()},
            implausible=dict(binned.implausible),
            ignored=dict(+ignored),
            unread={**cases.origin.unread, **({"series": unread} if unread else {})},
            absent=absent,
        )
        names = [variable.name for variable in columns]
        units = {**cases.units, **{name: reading.units.get(name, "") for name in names}}
        cases = replace(cases, step_hours=self.step_hours, units=units, origin=origin)
        if steps:
            return steps.stays(cases, binned.series[:, 0], names, grid.hours, origin.outcome)
        last = last_hours.astype(np.float32)
        return replace(cases, series=binned.series, variables=names, last_hours=last)

    def _count(
        self,
        connection: duckdb.DuckDBPyConnection,
        stays: Stays,
        tables: Sequence[Path | pd.DataFrame],
    ) -> list[Census]:
        are_new = self.reading.stored
        ids = StayIds(connection, stays.cases.ids.tolist(), str(stays.table.path), are_new)
        has_starts = stays.clock.start is not None
        taker = CensusTaker(
            connection, self.layout, ids, has_starts, self.ignored, self.roles, are_new
        )
        return [taker.take(number, data) for number, data in enumerate(tables)]

    def _check_flags(self, stays: Stays, censuses: Sequence[Census], found: pd.DataFrame) -> None:
        """Refuses a name in --ignore-columns or --categorical that the export lacks."""
        headers = [*stays.table.columns, *stays.unread]
        ignorable = headers + [n for census in censuses for n in census.entries.relation.header]
        for flag, names, present in (
            ("--ignore-columns", self.ignored, ignorable),
            ("--categorical", self.categorical, [*headers, *found["variable"].unique()]),
        ):
            keys = set(map(name_key, present))
            given = [name for name in names if not isinstance(name, IfPresent)]
            if absent := [name for name in given if name_key(name) not in keys]:
                raise InputError(
                    f"{stays.table.path} lacks the column {listing(absent)}, and so do the "
                    f"measurements. Correct {flag}."
                )

    def _name(
        self, found: pd.DataFrame, censuses: Sequence[Census], ignored: Counter[str]
    ) -> tuple[list[Variable], pd.DataFrame]:
        """Returns the variables, and the kinds of those with their `position` and `level`."""
        reading = self.reading
        listed = _wide_columns(censuses) if self.layout.written_in else []
        known = list(self.expected) or find_variables(found, listed)
        kinds = found.assign(position=variable_positions(found["variable"], known))
        unknown = kinds["position"] < 0
        ignored[f"of variables that {self.expected_by} lacks"] += _copies(kinds, unknown)
        kinds = with_levels(kinds[~unknown])
        if kinds.empty and not reading.stored:
            raise InputError(
                f"{censuses[0].entries.relation.path} has no event of a known variable. Check its "
                "column of variables, and --variables."
            )
        if reading.stored:
            warn_of_unseen_levels(kinds, known, reading)
        else:
            self._check_wide(censuses[0], kinds)
            reading.levels = find_levels(kinds, known, self.categorical, self.knowledge)
        names = pd.Series([variable.name for variable in known], dtype=str)
        positions = kinds["position"].to_numpy()
        is_free_text = names.map(lambda n: reading.levels.get(n) == []).to_numpy(bool)[positions]
        ignored["of variables that are free text"] += _copies(kinds, is_free_text)
        kinds = kinds.assign(
            is_level=names.isin(reading.levels).to_numpy()[positions],
            is_used=~names.map(lambda n: is_unused(n, reading)).to_numpy(bool)[positions],
        )[~is_free_text]
        check_count(int(kinds["copies"].sum()), "With one row a value, the measurements have")
        return known, kinds

    def _check_wide(self, census: Census, kinds: pd.DataFrame) -> None:
        """Refuses a column of words where only the header suggests that the table is wide."""
        if self.layout.written_in or self.expected or census.entries.layout.columns is None:
            return
        declared = set(map(name_key, self.categorical))
        for name, own in kinds.groupby("variable"):
            is_text = own["is_word"].any() and not own["is_number"].any()
            if is_text and name_key(str(name)) not in declared:
                raise InputError(
                    f"{census.entries.relation.path} has no column of variables, so each column "
                    f"is read as one, but {name!r} holds no numbers. Read it as text with "
                    f"--categorical {name!r}, or leave it out with --ignore-columns. {LONG_CURE}."
                )

    def _with_values(
        self, kinds: pd.DataFrame, staged: Sequence[Staged], ignored: Counter[str]
    ) -> tuple[pd.DataFrame, "pd.Series[bool]"]:
        """Adds each kind's `factor`, completes its `stated` unit, and says which have a value."""
        values = pd.concat([table.values for table in staged]).reindex(kinds.index)
        is_text = values["is_text"].fillna(False).astype(bool)
        is_gap = (kinds["level"] == "").where(kinds["is_level"], values["factor"].isna()) & ~is_text
        ignored["with text for a value"] += _copies(kinds, is_text)
        ignored["without a value"] += _copies(kinds, is_gap)

        def declared(table: int, name: str) -> str:
            given = self.layout.measurements[table].units.items()
            units = [unit for own, unit in given if name_key(own) == name_key(name)]
            return units[0] if units else unit_in_name(name, self.knowledge)

        pairs = list(zip(kinds["table"], kinds["variable"], strict=True))
        by_pair = {pair: declared(*pair) for pair in set(pairs)}
        fallback = pd.Series([by_pair[pair] for pair in pairs], kinds.index, dtype=str)
        stated = values["typed"].fillna("").astype(str)
        stated = stated.mask(stated == "", kinds["stated"])
        stated = stated.mask(stated == "", fallback)
        return kinds.assign(factor=values["factor"], stated=stated), ~(is_text | is_gap)

    def _unmatched(
        self, censuses: Sequence[Census], found: pd.DataFrame, known: Sequence[Variable]
    ) -> tuple[list[str], list[str]]:
        """The export's names that are no variable, and the variables that it never names."""
        named = set(found["variable"].unique())
        keys = {name_key(variable.name) for variable in known}
        unread = sorted(name for name in named if name_key(name) not in keys)
        for entries in (census.entries for census in censuses):
            # A variable that new cases seem to lack may be one of a wide table's other columns.
            if self.layout.written_in and entries.layout.columns is not None:
                used = {"", *map(name_key, entries.layout.names)}
                unread += [name for name in entries.relation.header if name_key(name) not in used]
        named.update(_wide_columns(censuses))
        present = set(map(name_key, named))
        absent = [variable.name for variable in known if name_key(variable.name) not in present]
        return unread, [name for own in absent for name in level_names(own, self.reading)]


def _wide_columns(censuses: Sequence[Census]) -> list[str]:
    return [name for census in censuses for name in census.entries.layout.columns or ()]


def _copies(kinds: pd.DataFrame, chosen: "pd.Series[bool] | np.ndarray") -> int:
    return int(kinds.loc[chosen, "copies"].sum())
