"""A table of measurements, long or wide, as one row an entry: a stay, time, variable and value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.export import stand_ins
from clinzoo.datasets.export.layout import MeasurementsLayout
from clinzoo.datasets.export.relation import Relation
from clinzoo.datasets.reading.database import fetch
from clinzoo.datasets.reading.rows import explained
from clinzoo.datasets.reading.table import Table, column_table


@dataclass(frozen=True)
class Entries:
    """The queries of one table.

    Attributes:
        connection: The database, with the macros of `stand_ins` and the table `ids`.
        number: The table's position in the layout.
        layout: Its layout, with only the columns that it has.
        relation: Its rows.
        further: The columns that only serve to tell rows from copies.
        may_count: Whether a time that is a large number may be a moment.
    """

    connection: duckdb.DuckDBPyConnection
    number: int
    layout: MeasurementsLayout
    relation: Relation
    further: Sequence[str]
    may_count: bool

    @property
    def value_name(self) -> str:
        """What messages and the record call the values."""
        return self.layout.value or "value"

    def query(
        self,
        sql: str,
        advance: Callable[[int, str], None] | None = None,
        *,
        timed: bool = False,
        numbered: bool = False,
    ) -> pd.DataFrame:
        """Runs `sql`, in which {entries} stands for the entries.

        They have an `id`, `name`, `unit`, the `text` or `number` of their value and its `spelling`,
        and a hash of the `further` columns. A row of a wide table without any value gives one
        entry without a name.

        Args:
            sql: The query.
            advance: Is told of the progress.
            timed: Whether the entries need `time_spelling` and `time_amount`.
            numbered: Whether they need the `ordinal` of their row, which slows the scan.
        """
        rows = self._rows(numbered)
        if timed:
            kind = self.relation.time_kind(self.layout.time)
            rows = stand_ins.split_times(rows, kind, self.layout.date_format, self.may_count)
        parameters = dict(self.relation.parameters)
        if self.layout.columns is not None:
            rows = _stacked(rows, len(self.layout.columns))
            parameters["names"] = [*self.layout.columns, ""]
        entries = f"(SELECT *, number_spelling(text, number) AS spelling FROM ({rows}))"
        return fetch(self.connection, sql.replace("{entries}", entries), parameters, advance)

    def first(self, chosen: pd.DataFrame, of_time: bool = False) -> tuple[int, str, str]:
        """Returns the row, column and text of the first entry of a known stay that is chosen.

        `chosen` has some of the entries' columns, and a row for each combination to look for.
        """
        self.connection.register("chosen", chosen)
        alike = " AND ".join(f"chosen.{key} = entry.{key}" for key in chosen)
        cell = "time_text, time_number::VARCHAR" if of_time else "text, number::VARCHAR"
        sql = f"""SELECT ordinal, name, coalesce({cell}, '') AS cell FROM {{entries}} AS entry
            SEMI JOIN chosen ON {alike} SEMI JOIN ids USING (id) LIMIT 1"""
        with explained(self.relation.path):
            ordinal, name, text = self.query(sql, timed=of_time, numbered=True).iloc[0]
            row = self.relation.row_number(int(ordinal))
        return row, self.layout.time if of_time else self.layout.value or name, text.strip()

    def _rows(self, numbered: bool) -> str:
        layout, relation = self.layout, self.relation
        time_text, time_number = relation.text_or_number(layout.time)
        if relation.time_kind(layout.time):
            time_number = f"epoch_us(c{relation.position(layout.time)}) / 1e6"
        further = [f"trim({relation.text(name)})" for name in self.further if name != layout.unit]
        columns = {
            "id": relation.text(layout.id),
            "time_text": time_text,
            "time_number": time_number,
            "unit": relation.text(layout.unit),
            "further": f"hash({', '.join(further)})" if further else "NULL::UTINYINT",
        }
        if layout.columns is None:
            columns["name"] = relation.text(layout.variable)
            columns["text"], columns["number"] = relation.text_or_number(self.value_name)
        for at, name in enumerate(layout.columns or ()):
            text, columns[f"number{at}"] = relation.text_or_number(name)
            columns[f"text{at}"] = f"unless_gap({text})"
        if numbered:
            columns["ordinal"] = "row_number() OVER ()"
        selected = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
        return f"SELECT {selected} FROM {relation.sql}"


def _stacked(rows: str, width: int) -> str:
    """One row for each cell of a wide table that is no gap."""
    texts = [f"text{at}" for at in range(width)]
    numbers = [f"number{at}" for at in range(width)]
    is_empty = " AND ".join(f"{cell} IS NULL" for cell in (*texts, *numbers)) or "true"
    texts.append(f"if({is_empty}, '', NULL)")
    return f"""SELECT * FROM (
            SELECT *, unnest($names::VARCHAR[]) AS name, unnest([{", ".join(texts)}]) AS text,
                unnest([{", ".join([*numbers, "NULL::DOUBLE"])}]) AS number
            FROM ({rows}))
        WHERE text IS NOT NULL OR number IS NOT NULL"""


@dataclass(frozen=True, kw_only=True)
class Tally(Table):
    """One column's spellings as a `Table`, so that the rules for cells apply to it.

    Attributes:
        entries: Where the spellings come from.
        keys: For each row, the columns by which its entries are found again.
        copies: For each row, how many entries it stands for.
    """

    entries: Entries
    keys: pd.DataFrame
    copies: NDArray[np.int64]

    @classmethod
    def of(
        cls, entries: Entries, name: str, cells: Any, keys: pd.DataFrame, copies: Any
    ) -> "Tally":
        """Returns the table whose one column, `name`, holds the cells."""
        return cls(
            path=entries.relation.path,
            separator=entries.relation.separator,
            columns=column_table(name, cells).columns,
            rows=np.arange(len(keys)),
            entries=entries,
            keys=keys,
            copies=np.asarray(copies, np.int64),
        )

    def count(self, chosen: NDArray[np.bool_]) -> int:
        return int(self.copies[chosen].sum())

    def first(self, chosen: NDArray[np.bool_], name: str) -> tuple[int, str, str]:
        return self.entries.first(self.keys[chosen], of_time="time_spelling" in self.keys)
