"""The first pass over a table of measurements: which stays, names, units and spellings it has."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import pandas as pd

from clinzoo.datasets.export.entries import Entries
from clinzoo.datasets.export.layout import Layout
from clinzoo.datasets.export.names import StayIds
from clinzoo.datasets.export.relation import Relation, in_place, of_table
from clinzoo.datasets.export.stand_ins import NO_ENTRY
from clinzoo.datasets.export.usual import settle_events, warn_of_odd_columns
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading.cells import GAPS
from clinzoo.datasets.reading.frames import open_table
from clinzoo.datasets.reading.limits import check_length
from clinzoo.datasets.reading.rows import explained, read_rows
from clinzoo.datasets.reading.table import BLANKS, check_names, table_of
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log, stage

# The entries of an id that is not among the stays' are only counted, under that id.
_SQL = """
SELECT if(stay IS NULL, id, NULL) AS stray,
    if(stay IS NULL, trim(concat(id, name, text, number)) = '', false) AS is_empty,
    if(stay IS NULL, '', name) AS name, if(stay IS NULL, '', unit) AS unit,
    if(stay IS NULL, '', spelling) AS spelling, count(*) AS copies
FROM {entries} LEFT JOIN ids USING (id) GROUP BY 1, 2, 3, 4, 5
"""
_OPENS_A_QUOTE = r' +"'


@dataclass(frozen=True)
class Census:
    """What one table holds.

    Attributes:
        entries: Its queries.
        kinds: A row for each `name`, `unit` and `spelling` of the entries of known stays, as the
            file writes them. It has their number of `copies`, and the clean `variable` and its
            `stated` unit.
        ignored: By reason, how many rows are not among those.
    """

    entries: Entries
    kinds: pd.DataFrame
    ignored: Counter[str]


@dataclass(frozen=True)
class CensusTaker:
    """Opens the tables of an export.

    Attributes:
        connection: The database.
        layout: The export.
        ids: Its stays.
        has_starts: Whether the stays say when they began.
        ignored: The columns to leave out.
        roles: The columns of the stays that are no statics.
        allow_empty: Whether a table may have no rows, as new stays may have no events yet.
    """

    connection: duckdb.DuckDBPyConnection
    layout: Layout
    ids: StayIds
    has_starts: bool
    ignored: Sequence[str]
    roles: Sequence[str]
    allow_empty: bool

    def take(self, number: int, data: Path | pd.DataFrame) -> Census:
        """Returns the census of the layout's table with this number."""
        table = self.layout.measurements[number]
        required = [name for name in table.names if not isinstance(name, IfPresent)]
        if isinstance(data, pd.DataFrame):
            place = "the DataFrame `events`"
            rows = open_table(
                data, place, required, table.names, table.file_format, self.allow_empty
            )
            return self._count(number, of_table(self.connection, rows, f"table{number}"))
        # A key of export.toml that names no column gets a message of its own.
        required = [] if self.layout.written_in else required
        opened = read_rows(data, required, table.names, table.file_format)
        if self.layout.written_in:
            table.check_header(opened.header, self.layout.place(number))
        check_names(data, opened.header)
        check_length(data)
        if relation := in_place(self.connection, data, opened):
            with explained(data):
                try:
                    return self._count(number, relation)
                except (duckdb.InvalidInputException, duckdb.IOException, _Irregular):
                    if not relation.separator:
                        raise
            log.info("%s is no regular CSV file, so it is read more slowly.", data)
        rows = table_of(data, opened, self.allow_empty)
        return self._count(number, of_table(self.connection, rows, f"table{number}"))

    def _count(self, number: int, relation: Relation) -> Census:
        entries = self._entries(number, relation)
        with stage(f"Reading {relation.path}", total=10) as advance:
            groups = entries.query(_SQL, advance)
            header = relation.header[relation.position(entries.layout.id)]
            if self.ids.learn(set(groups["stray"].dropna()) - {header}):
                groups = entries.query(_SQL, advance)
        kinds = groups[groups["stray"].isna()].drop(columns=["stray", "is_empty"])
        strays = groups[groups["stray"].notna()]
        ignored, unknown = _sort_strays(entries, strays)
        texts = pd.concat([unknown["stray"], kinds["name"], kinds["unit"], kinds["spelling"]])
        # DuckDB takes a quote after several spaces for part of the cell.
        if relation.header_row and texts.astype(str).str.match(_OPENS_A_QUOTE).any():
            raise _Irregular
        if not (len(kinds) or len(unknown) or self.allow_empty):
            raise InputError(f"{relation.path} has a header and no rows. Export it again.")
        if not self.layout.written_in:
            warn_of_odd_columns(self.connection, entries.layout, relation)
        self.ids.report_unknown(entries, unknown, has_known=len(kinds) > 0)
        ignored["of unknown stays"] = int(unknown["copies"].sum())
        kinds = _cleaned(kinds, entries)
        nameless = kinds["variable"] == ""
        reason = "without a variable" if entries.layout.columns is None else "without a value"
        ignored[reason] = int(kinds.loc[nameless, "copies"].sum())
        return Census(entries, kinds[~nameless], ignored)

    def _entries(self, number: int, relation: Relation) -> Entries:
        table, further = self.layout.measurements[number], list[str]()
        ignored = set(map(name_key, self.ignored))
        if not self.layout.written_in:
            table, further = settle_events(table, relation, self.ignored, self.roles)
        elif table.columns is not None:
            kept = [n for n in table.columns if n in relation and name_key(n) not in ignored]
            table = replace(table, columns=[relation.header[relation.position(n)] for n in kept])
        elif table.unit and name_key(table.unit) in ignored:
            table = replace(table, unit=None)
        may_count = self.has_starts and not table.time_unit
        return Entries(self.connection, number, table, relation, further, may_count)


class _Irregular(Exception):
    """DuckDB would read a text file otherwise than the rules in `reading/` do."""


def _sort_strays(entries: Entries, strays: pd.DataFrame) -> tuple[Counter[str], pd.DataFrame]:
    """Counts the empty rows and the headers, and returns the groups that are left."""
    layout, relation = entries.layout, entries.relation
    ids = strays["stray"].astype(str).str.strip(BLANKS)
    is_header = ids.map(name_key) == name_key(layout.id)
    # In a wide table, each name in a header is an entry.
    names = [name for name in layout.columns or () if name.lower() not in NO_ENTRY]
    headers = math.ceil(strays.loc[is_header, "copies"].sum() / max(len(names), 1))
    if relation.header_row and not headers:
        raise _Irregular
    ignored = Counter(relation.table.skipped if relation.table is not None else {})
    ignored["that are empty"] += int(strays.loc[strays["is_empty"], "copies"].sum())
    ignored["that repeat the header"] += headers - bool(relation.header_row)
    return ignored, strays[~is_header & ~strays["is_empty"]].sort_values("stray")


def _cleaned(kinds: pd.DataFrame, entries: Entries) -> pd.DataFrame:
    kinds = kinds.astype({"name": str, "unit": str, "spelling": str})
    kinds = kinds.sort_values(["name", "unit", "spelling"])
    stated = kinds["unit"].str.strip(BLANKS)
    return kinds.assign(
        table=entries.number,
        variable=kinds["name"].str.strip(BLANKS),
        stated=stated.mask(stated.str.lower().isin(GAPS), ""),
    )
