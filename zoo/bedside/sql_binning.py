"""The first half of the query: from `stays` and `observations` to one row a stay and step."""

import json
from collections.abc import Mapping
from typing import Any

from clinzoo.bedside import sql_text as sql
from clinzoo.bedside.sql_text import double, literal, literals, table, when
from clinzoo.concepts.derived import Formulas
from clinzoo.datasets.grid import STEP_ROUNDING
from clinzoo.runs.intake import LARGEST, Intake, limits_of

_SIGNS = {"ratio": "/", "difference": "-"}


class Columns:
    """The query's own column names.

    Attributes:
        statics: By static that the model reads, its column in `cases`.
        series: By variable that the model reads, derived or not, its column in `steps`.
    """

    def __init__(self, intake: Intake, formulas: Formulas) -> None:
        statics = [*filter(intake.reads, intake.schema.static_names)]
        series = [*filter(intake.reads, intake.schema.variables), *formulas]
        self.statics = {name: sql.alias("s", at, name) for at, name in enumerate(statics, 1)}
        self.series = {name: sql.alias("v", at, name) for at, name in enumerate(series, 1)}


def cases_table(intake: Intake, columns: Columns) -> str:
    """Returns `cases`: each stay's statics, and any `fault` that leaves it without a risk."""
    faults = {
        "s.stay_id IS NULL": "no risk: stay_id is missing",
        "COUNT(*) OVER (PARTITION BY s.stay_id) > 1": "no risk: stay_id repeats in stays",
    }
    selected = ["s.stay_id"]
    if intake.schema.variables:
        selected += ["s.start AS began", "s.as_of"]
        whole_steps = _step_of("s.start", "s.as_of", intake)
        is_too_soon = f"{whole_steps} < 1" if intake.is_rolling else "s.as_of < s.start"
        faults["s.start IS NULL OR s.as_of IS NULL"] = "no risk: start or as_of is missing"
        faults[is_too_soon] = intake.too_soon
        selected += [f"{whole_steps} AS whole_steps"] * intake.is_rolling
    for name, column in columns.statics.items():
        if name == intake.clock:
            selected.append(f"{whole_steps} * {literal(intake.schema.step_hours)} AS {column}")
        else:
            selected += _static(name, column, intake)
    branches = " ".join(f"WHEN {holds} THEN {literal(words)}" for holds, words in faults.items())
    selected.append(f"CASE {branches} END AS fault")
    return table("cases", "One row a stay.", f"SELECT {', '.join(selected)} FROM stays AS s")


def cell_tables(intake: Intake) -> list[str]:
    """Returns `variables`, `observed`, `measured`, and `cells`, which has each step's values."""
    steps, step = intake.schema.steps, f"{_step_of('c.began', 'o.time', intake)} + 1"
    window = "Step 1 begins with the stay."
    if intake.is_rolling:
        step += f" - (c.whole_steps - {steps})"
        window = f"Step {steps} is the last whole one before as_of."
    hours = sql.hours_between("c.began", "o.time")
    if intake.binning.includes_end:
        step = f"CASE WHEN {hours} = {literal(intake.window_hours)} THEN {steps} ELSE {step} END"
        window += " The last step includes its end."
    copies = " Copies of a row count once." * intake.binning.drops_copies
    observed = f"""SELECT {"DISTINCT" * intake.binning.drops_copies}
        o.stay_id, o.time AS taken, o.variable AS observed, o.value AS given,
        {hours} AS hours, {step} AS step
        FROM observations AS o JOIN cases AS c ON c.stay_id = o.stay_id
        WHERE o.time >= c.began AND o.time < c.as_of"""
    value = double("o.given")
    if intake.has_text:
        given = sql.text("o.given")
        value = f"""CASE WHEN o.given IS NULL OR {given} = '' THEN NULL
            WHEN v.level_name = '' THEN {value} WHEN {given} = v.level_name THEN 1 ELSE 0 END"""
    measured = f"""SELECT o.stay_id, o.hours, o.step, v.place, v.name, v.low, v.high,
        v.is_summed, v.is_read, {value} AS amount
        FROM observed AS o JOIN variables AS v ON v.observed = o.observed"""
    cells = f"""SELECT stay_id, step, name, is_read,
        CASE WHEN is_summed = 1 THEN SUM(amount) ELSE AVG(amount) END AS amount FROM measured
        WHERE step BETWEEN 1 AND {steps} AND amount BETWEEN low AND high
        GROUP BY stay_id, step, name, is_read, is_summed"""
    return [
        table(
            "variables", "Each plausible range. Only the warnings see is_read 0.", _rules(intake)
        ),
        table("observed", f"From the start up to, but not at, as_of. {window}{copies}", observed),
        table("measured", "The observations of known variables, as numbers.", measured),
        table("cells", "The mean or the sum of the plausible values in each step.", cells),
    ]


def step_tables(columns: Columns, formulas: Formulas) -> list[str]:
    """Returns the tables up to `steps`, where each stay has a row even if it has no data."""
    selected = ["c.stay_id", "b.step"]
    for name, column in columns.series.items():
        if name not in formulas:
            selected.append(f"MAX({when(f'b.name = {literal(name)}', 'b.amount')}) AS {column}")
    words = "One row a stay and step. NULL is not measured, and nothing is filled in."
    wide = f"""SELECT {", ".join(selected)} FROM cases AS c
        LEFT JOIN cells AS b ON b.stay_id = c.stay_id AND b.is_read = 1
        GROUP BY c.stay_id, b.step"""
    if not formulas:
        return [table("steps", words, wide)]
    operands, derived = ["w.*"], ["p.*"]
    for name, formula in formulas.items():
        parsed, column = json.loads(formula), columns.series[name]
        first, *others = (_operand(operand, columns) for operand in parsed["operands"])
        operands.append(f"{first} AS {column}_first")
        result = f"{column}_first"
        if others:
            # The count of values so far is the same from one value until the next.
            so_far = f"COUNT({others[0]}) OVER (PARTITION BY stay_id ORDER BY step)"
            operands += [f"{others[0]} AS {column}_second", f"{so_far} AS {column}_count"]
            last_known = f"MAX({column}_second) OVER (PARTITION BY stay_id, {column}_count)"
            result += f" {_SIGNS[parsed['operation']]} {last_known}"
        derived.append(f"{result} AS {column}")
    return [
        table("wide", words, wide),
        table(
            "operands",
            "What the derived variables are worked out from.",
            f"SELECT {', '.join(operands)} FROM wide AS w",
        ),
        table(
            "steps",
            "A derived variable takes the last known value of its second operand.",
            f"SELECT {', '.join(derived)} FROM operands AS p",
        ),
    ]


def _step_of(start: str, time: str, intake: Intake) -> str:
    """The number of whole steps between two timestamps."""
    steps = f"{sql.hours_between(start, time)} / {literal(intake.schema.step_hours)}"
    return f"FLOOR({steps.removesuffix(' / 1')} + {literal(STEP_ROUNDING)})"


def _rules(intake: Intake) -> str:
    names = ["place", "name", "observed", "low", "high", "is_summed", "is_read"]
    rows: list[list[Any]] = []
    for place, (variable, observed, level) in enumerate(intake.feeds, 1):
        flags = variable.summed, intake.reads(variable.name)
        rows.append([place, variable.name, observed, *limits_of(variable), *flags])
        rows[-1] += [level or ""] * intake.has_text
    return sql.constants(names + ["level_name"] * intake.has_text, rows)


def _static(name: str, column: str, intake: Intake) -> list[str]:
    """A plausible number or a known level, and whether what was given had to be left out."""
    given = f"s.{sql.quoted(name)}"
    if name not in intake.schema.categories:
        low, high = map(literal, limits_of(intake.binning.static(name)))
        is_plausible = f"{double(given)} BETWEEN {low} AND {high}"
        selected = [f"{when(is_plausible, double(given))} AS {column}"]
        if name in intake.limited_statics:
            is_number = f"ABS({double(given)}) <= {literal(LARGEST)}"
            selected.append(
                f"{sql.flag(f'{is_number} AND NOT {is_plausible}')} AS {column}_dropped"
            )
        return selected
    spellings, branches = intake.spellings(name), []
    for level in intake.schema.categories[name]:
        own = literals(text for text in spellings if spellings[text] == level)
        branches.append(f"WHEN {sql.text(given)} IN {own} THEN {literal(level)}")
    is_unknown = sql.flag(f"{sql.text(given)} NOT IN {literals([*spellings, ''])}")
    return [f"CASE {' '.join(branches)} END AS {column}", f"{is_unknown} AS {column}_unknown"]


def _operand(operand: Mapping[str, Any], columns: Columns) -> str:
    sources = [columns.series[name] for name in operand["variables"]]
    value = f"COALESCE({', '.join(sources)})" if len(sources) > 1 else sources[0]
    scaled = value if operand["factor"] == 1 else f"{value} * {literal(operand['factor'])}"
    return when(f"{value} IS NOT NULL", sql.held(scaled, operand["low"], operand["high"]))
