"""Pieces of SQL. The query is written for PostgreSQL, and sqlglot translates it.

A user's text enters it through `literal`, `quoted`, `alias` and `comment`, and in no other way.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from clinzoo.runtime.errors import unknown

_SOURCE = "postgres"
_EPOCHS = "EXTRACT(EPOCH FROM :later) - EXTRACT(EPOCH FROM :earlier)"
# PostgreSQL's EXP fails on an argument far below 0. From this one on, a sigmoid is 0 or 1.
_SATURATED = 50
_WIDTH = 100


class Dialect(NamedTuple):
    """A database.

    Attributes:
        title: What its makers call it.
        seconds: How it spells the seconds from one timestamp to another.
        is_tested: Whether clinzoo's tests run the query on it.
    """

    title: str
    seconds: str
    is_tested: bool = False


# By sqlglot's name.
DIALECTS = {
    "duckdb": Dialect("DuckDB", _EPOCHS, is_tested=True),
    "postgres": Dialect("PostgreSQL", _EPOCHS, is_tested=True),
    "tsql": Dialect("SQL Server", "DATEDIFF_BIG(MILLISECOND, :earlier, :later) / 1e3"),
    "mysql": Dialect("MySQL", "TIMESTAMPDIFF(MICROSECOND, :earlier, :later) / 1e6"),
    "snowflake": Dialect("Snowflake", "DATEDIFF(MICROSECOND, :earlier, :later) / 1e6"),
    "bigquery": Dialect("BigQuery", "TIMESTAMP_DIFF(:later, :earlier, MICROSECOND) / 1e6"),
    "databricks": Dialect("Databricks", "TIMESTAMPDIFF(MICROSECOND, :earlier, :later) / 1e6"),
}


def dialect_name(given: str) -> str:
    """Returns the key in `DIALECTS` for that key or for a database's title."""
    for name, dialect in DIALECTS.items():
        if re.sub(r"[\W_]", "", given.lower()) in (name, dialect.title.lower().replace(" ", "")):
            return name
    raise unknown("dialect", given, DIALECTS)


def translated(query: str, dialect: str) -> str:
    """Returns the query in a dialect, laid out for reading."""
    tree = sqlglot.parse_one(query, read=_SOURCE)
    seconds = sqlglot.parse_one(DIALECTS[dialect].seconds, read=dialect)
    for call in list(tree.find_all(exp.Anonymous)):
        if call.name == "SECONDS_BETWEEN":
            earlier, later = call.expressions
            call.replace(exp.replace_placeholders(seconds, earlier=earlier, later=later))
    # No result depends on where NULL is sorted, and some databases cannot be told.
    is_null_first = sqlglot.Dialect.get_or_raise(dialect).NULL_ORDERING == "nulls_are_small"
    for order in tree.find_all(exp.Ordered):
        order.set("nulls_first", is_null_first)
    if dialect == "tsql":
        # SQL Server would turn other letters than those of its code page into question marks.
        for node in list(tree.find_all(exp.Literal)):
            if node.is_string and not node.name.isascii():
                node.replace(exp.National(this=node.name))
    _tidy(tree, dialect)
    strictly = sqlglot.ErrorLevel.RAISE
    return tree.sql(
        dialect, copy=False, pretty=True, max_text_width=_WIDTH, unsupported_level=strictly
    )


def _tidy(tree: exp.Expr, dialect: str) -> None:
    """Puts each table's comment beside its name, and keeps short brackets on one line."""
    for entry in tree.find_all(exp.CTE):
        entry.comments = (
            entry.args["alias"].pop_comments() + entry.args["alias"].this.pop_comments()
        )
    for bracket in reversed(list(tree.find_all(exp.Paren))):
        line = bracket.sql(dialect)
        if len(line) < _WIDTH and line.isprintable():
            bracket.replace(exp.Var(this=line))


def literal(value: str | float | None) -> str:
    """Returns text, a number or NULL."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return exp.Literal.string(value).sql(_SOURCE)
    return repr(float(value)).removesuffix(".0")


def literals(values: Iterable[str | float | None]) -> str:
    """Returns a list in brackets."""
    return f"({', '.join(map(literal, values))})"


def quoted(name: str) -> str:
    """Returns the name of one of the user's columns."""
    return exp.to_identifier(name, quoted=True).sql(_SOURCE)


def alias(kind: str, number: int, name: str) -> str:
    """Returns a column name of the query's own. The number makes it unique."""
    return f"{kind}{number}_{re.sub('[^a-z0-9]+', '_', name.lower())[:24]}".strip("_")


def plain(words: str) -> str:
    """Returns words without the characters that could end a comment, or confuse a client."""
    words = words.replace("'", "’").replace(";", ",")
    return " ".join(re.sub(r"[^\w .,:%°()/+=<>’“”–-]", " ", words).split())


def comment(words: str) -> str:
    return f"/* {plain(words)} */"


def table(name: str, words: str, select: str) -> str:
    """Returns one entry of a WITH clause."""
    return f"{name} {comment(words)} AS ({select})"


def constants(columns: Sequence[str], rows: Iterable[Iterable[str | float | None]]) -> str:
    """Returns a SELECT of fixed rows."""
    return f"SELECT * FROM (VALUES {', '.join(map(literals, rows))}) AS t({', '.join(columns)})"


def hours_between(earlier: str, later: str) -> str:
    return f"{double(f'SECONDS_BETWEEN({earlier}, {later})')} / 3600"


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def text(value: str) -> str:
    return f"CAST({value} AS TEXT)"


def when(condition: str, value: str) -> str:
    """Returns the value where a condition holds, and otherwise NULL, which aggregates skip."""
    return f"CASE WHEN {condition} THEN {value} END"


def flag(condition: str) -> str:
    """Returns 1 where a condition holds, and otherwise 0."""
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def plus(value: str, number: float) -> str:
    return f"{value} {'-' if number < 0 else '+'} {literal(abs(number))}" if number else value


def held(value: str, low: float, high: float) -> str:
    """Returns the value clipped. It must not be NULL, on which the databases disagree."""
    return f"LEAST(GREATEST({value}, {literal(low)}), {literal(high)})"


def sigmoid(value: str) -> str:
    return f"1 / (1 + EXP(-{held(value, -_SATURATED, _SATURATED)}))"
