"""The layout of an export without an export.toml: stays.*, and events.* that is long or wide."""

from collections.abc import Sequence
from dataclasses import replace

import duckdb

from clinzoo.datasets.export.layout import MeasurementsLayout
from clinzoo.datasets.export.relation import Relation
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading.rows import check_header
from clinzoo.datasets.reading.table import warn_of_unnamed
from clinzoo.runtime.errors import listing
from clinzoo.runtime.progress import log

LONG_CURE = "If each row is one measurement, pass --variable-column and --value-column"
# A table with one of these columns is long, whatever else it lacks.
_LONG_HEADERS = ("valuenum", "numeric_value", "result", "result_value", "itemid", "val")
_UNIT_HEADERS = ("units", "valueuom")
_SAMPLE_ROWS = 100_000


def settle_events(
    table: MeasurementsLayout, relation: Relation, ignored: Sequence[str], roles: Sequence[str]
) -> tuple[MeasurementsLayout, list[str]]:
    """Returns the layout that the header shows, and the columns that only tell rows apart.

    Args:
        table: The names that the flags give.
        relation: The events.
        ignored: The columns to leave out.
        roles: The columns of the stays, which are no variables of a wide table.
    """
    pair = [str(table.variable), str(table.value)]
    header = _without(relation.header, ignored)
    if any(name in relation for name in pair) or len(_without(header, _LONG_HEADERS)) < len(header):
        check_header(relation.path, relation.header, pair)
        names = [table.unit, *_UNIT_HEADERS] if isinstance(table.unit, IfPresent) else [table.unit]
        present = set(map(name_key, header))
        unit = next((name for name in names if name and name_key(name) in present), None)
        return replace(table, unit=unit), _without(header, [table.id, table.time, *pair])
    columns = _without(header, [table.id, table.time, *roles])
    if not columns:
        check_header(relation.path, relation.header, pair)
    log.info("%s is read with one column a variable: %s.", relation.path, listing(columns))
    return replace(table, variable=None, value=None, unit=None, columns=columns), []


def warn_of_odd_columns(
    connection: duckdb.DuckDBPyConnection, table: MeasurementsLayout, relation: Relation
) -> None:
    """Warns of values without a header, and of a wide table that looks like a long one."""
    rows = f"(FROM {relation.sql} OFFSET {int(relation.header_row > 0)})"
    for at in (at for at, name in enumerate(relation.header) if not name):
        # The row numbers that pandas and R write need no warning.
        sql = f"""SELECT count(cell) > 0 AND NOT (count(number) = count(*)
                AND min(number) IN (0, 1) AND max(number) - min(number) + 1 = count(*))
            FROM (SELECT nullif(trim(c{at}::VARCHAR), '') AS cell,
                TRY_CAST(cell AS BIGINT) AS number FROM {rows})"""
        if connection.execute(sql, relation.parameters).fetchall()[0][0]:
            warn_of_unnamed(relation.path, at)
    if not table.columns:
        return
    moment = f"({relation.text(table.id)}, {relation.text(table.time)})"
    sql = f"SELECT count(DISTINCT {moment}) < 0.8 * count(*) FROM ({rows} LIMIT {_SAMPLE_ROWS})"
    if connection.execute(sql, relation.parameters).fetchall()[0][0]:
        log.warning(
            "%s is read with one column a variable, but many rows share a stay and a time. %s.",
            *(relation.path, LONG_CURE),
        )


def _without(header: Sequence[str], names: Sequence[str]) -> list[str]:
    keys = {"", *map(name_key, names)}
    return [name for name in header if name_key(name) not in keys]
