"""A term model as one SELECT over raw, timestamped observations."""

import textwrap
from collections.abc import Sequence

from clinzoo.bedside import sql_text as sql
from clinzoo.bedside.sql_binning import Columns, cases_table, cell_tables, step_tables
from clinzoo.bedside.sql_terms import SeriesTerms, contribution, static_summary
from clinzoo.bedside.sql_text import DIALECTS, comment, table
from clinzoo.bedside.sql_warnings import Warnings
from clinzoo.concepts.derived import formulas_of
from clinzoo.concepts.term_model import TermModel
from clinzoo.runs.intake import Intake
from clinzoo.runtime.errors import InputError

# A longer sum is nested more deeply than the databases allow.
MAX_TERMS = 300


def model_sql(model: TermModel, intake: Intake, dialect: str, notes: Sequence[str] = ()) -> str:
    """Returns the query, which gives `stay_id`, `risk` and `warning` for each row of `stays`.

    Args:
        model: The record, with its readout.
        intake: What it takes in.
        dialect: A key of `DIALECTS`.
        notes: Paragraphs for the comment at the top.
    """
    if len(model.terms) > MAX_TERMS:
        raise InputError(
            f"The model has {len(model.terms):,} terms, and SQL takes up to {MAX_TERMS}. Train "
            "with fewer --terms, or use --to saved-model."
        )
    formulas = formulas_of(model.features())
    columns = Columns(intake, formulas)
    tables = [cases_table(intake, columns)]
    if intake.schema.variables:
        tables += cell_tables(intake)
    if columns.series:
        tables += step_tables(columns, formulas)
    tables += _model_tables(model, intake, columns)
    tables += Warnings(intake, columns).tables
    query = f"""WITH {", ".join(tables)}
        SELECT r.stay_id, {sql.when("r.fault IS NULL", sql.sigmoid("r.log_odds"))} AS risk,
        COALESCE(r.fault, d.warning) AS warning
        FROM readout AS r LEFT JOIN doubts AS d ON d.stay_id = r.stay_id"""
    return f"{_heading(intake, dialect, notes)}\n{sql.translated(query, dialect)}\n"


def status_of(dialect: str) -> str:
    """Says whether the query is known to work on a database."""
    title = DIALECTS[dialect].title
    if DIALECTS[dialect].is_tested:
        return f"Written for {title}, on which clinzoo's tests run such queries."
    return (
        f"UNTESTED: written for {title}, on which clinzoo's tests run no query. Do not use it "
        "until it has passed its acceptance kit there."
    )


def _model_tables(model: TermModel, intake: Intake, columns: Columns) -> list[str]:
    """Returns the tables from `steps` and `cases` to `readout`, which has the log-odds."""
    assert model.risk_bias is not None
    series = SeriesTerms(intake.schema, columns.series)
    descriptions = model.table(intake.schema)["description"]
    names = [sql.alias("t", at, term.variable) for at, term in enumerate(model.terms, 1)]
    clip = max(term.clip for term in model.terms)
    summaries, terms = ["stay_id"], ["c.stay_id", "c.fault"]
    for term, name, words in zip(model.terms, names, descriptions, strict=True):
        if term.is_static:
            summary = sql.double(static_summary(term, f"c.{columns.statics[term.variable]}"))
        else:
            summaries.append(f"{series.summary(term)} AS {name} {comment(words)}")
            summary = f"m.{name}"
        terms.append(f"{contribution(term, summary, clip)} AS {name} {comment(words)}")

    tables, source = [], "cases AS c"
    if columns.series:
        further = ["s.*", *(f"{value} AS {name}" for name, value in series.further.items())]
        scored = f"SELECT {', '.join(further)} FROM steps AS s"
        summarised = f"SELECT {', '.join(summaries)} FROM scored GROUP BY stay_id"
        tables.append(table("scored", "The z-scores and the times that the terms need.", scored))
        tables.append(table("summaries", "Each term, from the steps in its window.", summarised))
        source += " LEFT JOIN summaries AS m ON m.stay_id = c.stay_id"
    weighted = f"SELECT {', '.join(terms)} FROM {source}"
    about = "Each band's points." if model.is_card else "Each term as a z-score, times its weight."
    tables.append(table("terms", about, weighted))
    return [*tables, *_readout_tables(model, names, model.risk_bias)]


def _readout_tables(model: TermModel, terms: Sequence[str], risk_bias: float) -> list[str]:
    tables, parts, source = [], list(terms), "terms"
    if model.is_card:
        select = f"SELECT stay_id, fault, {' + '.join(terms)} AS points FROM terms"
        tables.append(table("card", "The total on the card.", select))
        per_point = model.terms[0].weight / model.terms[0].points
        parts, source = [f"{sql.literal(per_point)} * {sql.double('points')}"], "card"
    elif not model.is_linear:
        remaining, concepts, parts, source = iter(terms), [], [], "concepts"
        for at, concept in enumerate(model.concepts, 1):
            name = sql.alias("c", at, concept.name)
            total = sql.plus(" + ".join(next(remaining) for _ in concept.terms), concept.bias)
            concepts.append(f"{sql.sigmoid(total)} AS {name} {comment(concept.name)}")
            parts.append(f"{sql.literal(concept.weight)} * {name}")
        select = f"SELECT stay_id, fault, {', '.join(concepts)} FROM terms"
        tables.append(table("concepts", "Each concept, from 0 to 1.", select))
    log_odds = sql.plus(" + ".join(parts), risk_bias)
    select = f"SELECT stay_id, fault, {log_odds} AS log_odds FROM {source}"
    return [*tables, table("readout", "The log-odds of the outcome.", select)]


def _heading(intake: Intake, dialect: str, notes: Sequence[str]) -> str:
    stays = ["stay_id", *["start", "as_of"] * bool(intake.schema.variables), *intake.statics]
    reads = f"It reads stays({', '.join(stays)})"
    if intake.schema.variables:
        reads += " and observations(stay_id, time, variable, value), and nothing from as_of on"
    paragraphs = [
        *notes,
        f"{reads}. It returns stay_id, risk and warning. The sheet in its kit gives the units.",
        status_of(dialect),
        "Made by clinzoo. Research software, not a medical device.",
    ]
    lines = (line for words in paragraphs for line in textwrap.wrap(sql.plain(words), 97))
    return "\n".join(f"-- {line}" for line in lines)
