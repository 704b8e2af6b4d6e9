"""An export's entries to its series. Every entry is used, or counted under a reason."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from clinzoo.datasets.export import binning
from clinzoo.datasets.export.binning import Binned, Binner, Targets
from clinzoo.datasets.export.entries import Entries
from clinzoo.datasets.export.levels import is_unused, level_names
from clinzoo.datasets.export.quantities import conversions, with_knowledge
from clinzoo.datasets.export.staging import KEYS, Staged
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.meanings import Knowledge
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.variables import Variable
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log, stage

# With this share of its values outside the range, a variable may be in another unit than stated.
_SUSPECT_SHARE = 0.2


def whole_span(last_hour: float, step_hours: float) -> float:
    """Returns the shortest window that holds every event."""
    hours = (math.floor(round(last_hour / step_hours, 9)) + 1) * step_hours
    log.warning(
        "No --hours was given, so the window holds every event: %g h. Events from after the "
        "moment of prediction would leak the outcome.",
        hours,
    )
    return hours


@dataclass
class SeriesBuilder:
    """Decides where each kind of entry goes, and has the database put it there.

    Attributes:
        binner: The staged entries.
        staged: The tables that they come from.
        grid: The window.
        knowledge: What is known of clinical variables.
        reading: The record to fill in, or to follow.
        ignored: By reason, how many rows are not used. The builder adds to it.
    """

    binner: Binner
    staged: Sequence[Staged]
    grid: Grid
    knowledge: Knowledge
    reading: Reading
    ignored: Counter[str]

    @property
    def tables(self) -> list[Entries]:
        return [table.entries for table in self.staged]

    def build(
        self, kinds: pd.DataFrame, known: Sequence[Variable], complete: bool
    ) -> tuple[Binned, list[Variable]]:
        """Returns the series and its columns, and records the variables.

        Args:
            kinds: The kinds that have a value.
            known: The variables, at the `position` that each kind gives.
            complete: Whether the knowledge table may add their ranges.
        """
        kinds = kinds.assign(inside=self._inside(kinds))
        by_position = dict(list(kinds[kinds["inside"] > 0].groupby("position")))
        targets: list[Targets] = []
        settled: list[Variable] = []
        columns: list[Variable] = []
        for position, variable in enumerate(known):
            own = by_position.get(position, kinds[:0])
            if variable.name in self.reading.levels:
                targets += self._of_levels(own, self.reading.levels[variable.name], len(columns))
                columns += map(Variable, level_names(variable.name, self.reading))
            else:
                targets += self._of_numbers(own, variable.name, len(columns))
                if complete:
                    unit = self.reading.units.get(variable.name, "")
                    variable = with_knowledge(variable, unit, self.knowledge)
                columns.append(variable)
            settled.append(variable)
        self.reading.variables = [variable.as_json() for variable in settled]
        entries = sum(int(kinds["inside"].loc[target.kind].sum()) for target in targets)
        with stage("Putting the values into steps"):
            binned = self.binner.fill(self.grid, targets, columns, entries)
        self._report(binned, columns)
        return binned, columns

    def _inside(self, kinds: pd.DataFrame) -> "pd.Series[int]":
        """Counts the entries outside the window, and returns for each kind those inside it."""
        places = self.binner.places(self.grid)
        places = places.join(kinds["table"], on="kind", how="inner")
        reasons = {
            binning.NO_TIME: "without a time",
            binning.LEFT_OUT: "of stays that were left out",
            binning.BEFORE: "before the stay began",
            binning.AFTER: self.binner.after_words(self.grid),
        }
        for place, reason in reasons.items():
            self.ignored[reason] += int(places.loc[places["place"] == place, "copies"].sum())
        inside = places[places["place"] == binning.INSIDE]
        span = self.binner.inside_words(self.grid)
        if inside.empty and self.binner.cases and not self.reading.stored:
            table = self.tables[0]
            raise InputError(
                f"{table.relation.path}: no value lies in {span} of its "
                f"stay. {table.layout.time!r} must be hours since the stay began, a number in the "
                "unit that --time-unit gives, or a timestamp if the stays have a start."
            )
        timed = places[places["place"] >= binning.BEFORE]
        for number, staged in enumerate(self.staged):
            _warn_of_odd_times(staged, timed[timed["table"] == number], self.grid.hours, span)
        return inside.groupby("kind")["copies"].sum().reindex(kinds.index, fill_value=0)

    def _of_numbers(self, kinds: pd.DataFrame, name: str, column: int) -> list[Targets]:
        identity, stated = pd.factorize(kinds["stated"].to_numpy(object), sort=True)
        inside = np.bincount(identity, kinds["inside"].to_numpy()).astype(int)
        counts = dict(zip(stated, inside.tolist(), strict=True))

        def place_of(unit: str) -> str:
            own = kinds[kinds["stated"] == unit]
            table = self.tables[own["table"].iloc[0]]
            row = table.first(own.loc[own["table"] == table.number, KEYS])[0]
            return f"{table.relation.path}, row {row}"

        try:
            lines = conversions(name, counts, self.knowledge, place_of, self.reading)
        except InputError:
            if not is_unused(name, self.reading):
                raise
            self.ignored["of unused variables whose units differ"] += sum(counts.values())
            return []
        scale, shift = np.reshape(list(lines.values()), (-1, 2))[identity].T
        return [Targets(kinds.index, column, kinds["factor"], scale, shift, identity, True)]

    def _of_levels(self, kinds: pd.DataFrame, levels: Sequence[str], first: int) -> list[Targets]:
        """Each entry is a 1 for its own level, and a 0 for every other."""
        keys = np.array([name_key(level) for level in kinds["level"]], object)
        identity = pd.factorize(keys)[0]
        return [
            Targets(kinds.index, first + at, 0, 0, keys == name_key(level), identity, at == 0)
            for at, level in enumerate(levels)
        ]

    def _report(self, binned: Binned, columns: Sequence[Variable]) -> None:
        paths = " and ".join(str(table.relation.path) for table in self.tables)
        self.ignored["that are copies of another"] += binned.copies.total()
        if binned.copies:
            log.warning(
                "%s: %d rows are copies of another, and are left out. They are of %s.",
                *(paths, binned.copies.total(), listing(binned.copies)),
            )
        further = [n for table in self.tables for n in table.further if n != table.layout.unit]
        summed = [at for at, variable in enumerate(columns) if variable.summed]
        if further and summed and (repeated := self.binner.repeated(self.grid, summed)):
            log.warning(
                "%s: some values of %s repeat at the same time, and are all added up because their "
                "rows differ in another column. If they are copies, pass --ignore-columns %s.",
                *(paths, listing(columns[at].name for at in repeated), " ".join(further)),
            )
        for variable in columns:
            dropped, kept = binned.implausible[variable.name], binned.plausible[variable.name]
            if dropped > _SUSPECT_SHARE * (dropped + kept) and not is_unused(
                variable.name, self.reading
            ):
                log.warning(
                    "%d of %d values of %r lie outside its plausible range, %.4g to %s, and are "
                    "left out. Check its unit, or give another range with --knowledge.",
                    *(dropped, dropped + kept, variable.name, variable.low),
                    f"{variable.high:.4g} {self.reading.units.get(variable.name, '')}".strip(),
                )


def _warn_of_odd_times(staged: Staged, places: pd.DataFrame, window: float, span: str) -> None:
    """Warns when nearly all of a table's entries miss the window or crowd its start."""
    table, timed = staged.entries, places["copies"].sum()
    # Timestamps have no unit to mistake, and whole stays may be far longer than the window.
    least_share = 0.1 if staged.times.moments is None else 0.01
    inside = places.loc[places["place"] == binning.INSIDE, "copies"].sum()
    early = places.loc[places["is_early"].astype(bool), "copies"].sum()
    if timed < 10:
        return
    if inside <= least_share * timed:
        found = f"only {inside:,} of {timed:,} events lie in {span}"
    elif early >= 0.95 * timed:
        found = f"nearly all events lie in the first {window / 6:.3g} h of {window:g} h"
    else:
        return
    log.warning(
        "%s: %s. Check %r and --hours. If it holds numbers that are not %s, pass --time-unit.",
        *(table.relation.path, found, table.layout.time, table.layout.time_unit or "hours"),
    )
