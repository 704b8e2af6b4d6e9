"""Raw records as the two tables that a deployed model reads, and the ways to answer them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.bedside.sql_text import literal, quoted

_ROWS_A_STATEMENT = 1000


class Records(NamedTuple):
    """The tables.

    Attributes:
        stays: `stay_id`, `start`, `as_of` and the statics. A table's model has no times.
        observations: `stay_id`, `time`, `variable` and `value`, or None for a table's model.
    """

    stays: pd.DataFrame
    observations: pd.DataFrame | None

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: table for name, table in self._asdict().items() if table is not None}

    def timed(self) -> tuple[NDArray[np.float64], pd.DataFrame]:
        """Returns each stay's `as_of`, and the observations with `case` and `hours`.

        A `case` is a position among the stays, and the times are hours since the stay's start.
        """
        assert self.observations is not None
        stays, hour = self.stays, np.timedelta64(1, "h")
        case = pd.Index(stays["stay_id"]).get_indexer(pd.Index(self.observations["stay_id"]))
        hours = (self.observations["time"].to_numpy() - stays["start"].to_numpy()[case]) / hour
        now = (stays["as_of"] - stays["start"]).to_numpy() / hour
        return now, self.observations.assign(case=case, hours=hours)


def loading_sql(records: Records) -> str:
    """Returns statements for DuckDB or PostgreSQL that make the records temporary tables."""
    statements = []
    for name, table in records.tables.items():
        columns = ", ".join(f"{quoted(str(c))} {_sql_type(table[c])}" for c in table)
        statements.append(f"CREATE TEMPORARY TABLE {name} ({columns});")
        cells = zip(*(_literals(table[column]) for column in table), strict=True)
        rows = [f"({', '.join(row)})" for row in cells]
        for first in range(0, len(rows), _ROWS_A_STATEMENT):
            values = ",\n".join(rows[first : first + _ROWS_A_STATEMENT])
            statements.append(f"INSERT INTO {name} VALUES\n{values};")
    return "\n".join(statements) + "\n"


def answers_of_duckdb(query: str, records: Records) -> pd.DataFrame:
    """Runs a query on the records, in a database in memory."""
    with duckdb.connect() as connection:
        for name, table in records.tables.items():
            connection.register(name, table)
        return connection.execute(query).df()


def answers_of_signature(signature: Callable[..., Any], records: Records) -> dict[str, Any]:
    """Calls a SavedModel's signature `observations` for each stay, and stacks each output."""
    nows, rows = records.timed()
    by_case = dict(list(rows.groupby("case")))
    statics = records.stays.drop(columns=["stay_id", "start", "as_of"])
    texts = statics.astype(str).where(statics.notna(), "").to_numpy(object)
    has_text = not pd.api.types.is_numeric_dtype(rows["value"])
    outputs: list[Mapping[str, Any]] = []
    for case, now in enumerate(nows):
        own = by_case.get(case, rows[:0])
        values = own["value"].to_numpy(*((object, False, "") if has_text else (float,)))
        outputs.append(
            signature(
                variables=own["variable"].to_numpy(object),
                times=own["hours"].to_numpy(float),
                values=values,
                now=np.float64(now),
                static_names=statics.columns.to_numpy(object),
                static_values=texts[case],
            )
        )
    stacked = {name: np.array([own[name].numpy() for own in outputs]) for name in outputs[0]}
    return stacked | {"warning": [warning.decode() for warning in stacked["warning"]]}


def _sql_type(column: "pd.Series[Any]") -> str:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "TIMESTAMP"
    return "DOUBLE PRECISION" if pd.api.types.is_numeric_dtype(column) else "TEXT"


def _literals(column: "pd.Series[Any]") -> list[str]:
    codes, distinct = pd.factorize(column)
    values = distinct if _sql_type(column) == "DOUBLE PRECISION" else map(str, distinct)
    # A missing cell has the code -1.
    texts = [*map(literal, values), "NULL"]
    return [texts[code] for code in codes]
