"""Which stay and which variable each entry belongs to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import duckdb
import pandas as pd

from clinzoo.datasets.cohort import FEW_CASES
from clinzoo.datasets.export.entries import Entries
from clinzoo.datasets.names import id_key, name_key, natural_key
from clinzoo.datasets.reading.database import store
from clinzoo.datasets.reading.table import BLANKS
from clinzoo.datasets.variables import Variable
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log


class StayIds:
    """Keeps the database's table `ids`, which has the `stay`, a row number, for each `id`.

    Args:
        connection: The database.
        ids: The stays' ids.
        path: The table of stays, for messages.
        are_new: Whether the stays are new cases, of which a few may have no events yet.
    """

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, ids: Sequence[str], path: str, are_new: bool
    ) -> None:
        self.connection, self.ids, self.path = connection, ids, path
        self.may_lack_events = are_new and len(ids) < FEW_CASES
        self._rows = {name: row for row, name in enumerate(ids)}
        self._store()

    def learn(self, strays: Iterable[str]) -> bool:
        """Adds the other spellings of the stays' ids among these, and says whether there were any.

        A spreadsheet may have turned 007 into 7 or 7.0 in one file. That is matched where it is
        safe.
        """
        known = len(self._rows)
        for stray in strays:
            name = stray.strip(BLANKS)
            if (row := self._rows.get(name, self._alike.get(id_key(name)))) is not None:
                self._rows[stray] = row
        if len(self._rows) > known:
            self._store()
        return len(self._rows) > known

    def report_unknown(self, entries: Entries, unknown: pd.DataFrame, has_known: bool) -> None:
        """Warns of the `stray` ids that are left, or refuses a table that has no others."""
        if unknown.empty:
            return
        path, examples = entries.relation.path, listing(unknown["stray"].unique(), 3)
        if not has_known and not self.may_lack_events:
            raise InputError(
                f"No {entries.layout.id!r} of {path}, such as {examples}, is in {self.path}, "
                f"which has {listing(self.ids, 3)}. Use the same ids in both."
            )
        log.warning(
            "%s: %d events belong to unknown stays and are left out: %s. Add those stays to %s.",
            *(path, unknown["copies"].sum(), examples, self.path),
        )

    @cached_property
    def _alike(self) -> dict[str, int]:
        keys = [id_key(name) for name in self.ids]
        counts = Counter(keys)
        return {key: row for row, key in enumerate(keys) if counts[key] == 1}

    def _store(self) -> None:
        rows = pd.DataFrame({"id": list(self._rows), "stay": list(self._rows.values())})
        store(self.connection, "ids", rows, id="VARCHAR", stay="INT")


def commonest_spellings(names: "pd.Series[str]", copies: "pd.Series[int]") -> list[list[str]]:
    """Returns the spellings of each name, the commonest first. The names are in natural order."""
    counts = copies.groupby(names).sum().sort_values(ascending=False, kind="stable")
    spellings: dict[str, list[str]] = {}
    for name in counts.index:
        spellings.setdefault(name_key(name), []).append(name)
    spellings.pop("", None)
    return [spellings[key] for key in sorted(spellings, key=natural_key)]


def find_variables(kinds: pd.DataFrame, listed: Sequence[str]) -> list[Variable]:
    """Returns one variable for all spellings of a name, under its commonest.

    The `listed` names are variables even if they have no entry.
    """
    names = pd.Series([*kinds["variable"], *listed], dtype=str)
    spellings = commonest_spellings(names, pd.Series([*kinds["copies"], *[0] * len(listed)]))
    if merged := [" = ".join(names) for names in spellings if len(names) > 1]:
        log.info("Spellings taken as one variable: %s.", listing(merged))
    return [Variable(names[0]) for names in spellings]


def variable_positions(names: "pd.Series[str]", known: Sequence[Variable]) -> "pd.Series[int]":
    """Returns each name's position among the variables, or -1."""
    positions = {name_key(variable.name): at for at, variable in enumerate(known)}
    return names.map({n: positions.get(name_key(n), -1) for n in names.unique()}).astype(int)
