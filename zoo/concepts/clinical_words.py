"""A term's value and a term's weight, said in clinical units."""

from typing import Any

import numpy as np

from clinzoo.concepts.rounding import round_step
from clinzoo.concepts.term_model import Term
from clinzoo.concepts.vocabulary import (
    HABITS,
    LEVEL_WORDS,
    PLAIN_SUMMARIES,
    SHARES,
    SIDES,
    WORDS,
    worded,
)
from clinzoo.datasets.meanings import LEVEL_MARK
from clinzoo.datasets.schema import Schema

# These are 1 or 0.
_YES_OR_NO = ("category", "above", "known", "ever_measured", "latest_mask")
_PERCENTAGES = (*SHARES, "indicator_mean")
# These are in their variable's unit.
_IN_UNITS = (
    *("value", "value_above", "value_below", "mean", "minimum", "maximum", "latest", "change"),
    *("mean_above", "mean_below", *PLAIN_SUMMARIES),
)


def number(value: float) -> str:
    """Returns a value as a chart would have it: 4.1, 7.32, 120, 1,850."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{float(f'{value:.3g}'):g}"


def percent(risk: float) -> str:
    """Returns a risk in whole percent, or with a decimal below 10 %. It never reads as certain."""
    if not 0.0005 < risk < 0.995:
        return "<0.1%" if risk < 0.5 else ">99%"
    return f"{100 * risk:.{0 if risk >= 0.0995 else 1}f}%"


def usual_step(term: Term, unit: str, schema: Schema) -> tuple[float, float, str]:
    """Returns a change that a clinician can picture: the z-score before and after, and words."""
    scale, is_level = term.value_statistics, LEVEL_MARK in term.variable
    is_zero_or_one = list(schema.ranges["static"].get(term.variable, ())) == [0, 1]
    is_flag = (is_level and term.summary in LEVEL_WORDS) or (
        is_zero_or_one and term.summary == "value"
    )
    if term.summary in _YES_OR_NO or (is_flag and term.summary != "mean"):
        ends = scale.score([0, 1]) if is_flag else np.array([0, 1])
        no, yes = np.clip((ends - term.term_center) / term.term_scale, -term.clip, term.clip)
        return no, yes, "if so"
    if term.summary in _PERCENTAGES or is_flag:
        return 0, 0.1 / (scale.scale if is_flag else 1) / term.term_scale, "per 10%"
    if term.summary == "total":
        # The term is the square root of the total.
        return 0, (np.sqrt(2) - 1) * term.term_center / term.term_scale, "per doubling"
    if term.summary not in _IN_UNITS:
        return 0, 1, "per SD"
    is_down = SIDES.get(term.summary) == -1
    if scale.log_offset > 0:
        size, words = np.log(2), "per halving" if is_down else "per doubling"
    else:
        size = float(round_step(scale.scale))
        amount = f"{number(size)} {unit}".strip()
        words = f"per {'point' if amount == '1 points' else amount}" + " lower" * is_down
    return 0, size / scale.scale / term.term_scale, words


def said_of_case(row: Any, value: float, schema: Schema) -> str:
    """Returns what a row of concepts.csv reads in one case: "lactate 4.1 mmol/L, last value"."""
    name = worded(row, schema.step_hours)[0]
    if row.summary == "known":
        return f"{name} is {'not ' * bool(np.isnan(value))}known"
    if np.isnan(value):
        window = f" in the last {row.window_hours:g} h" * (not np.isnan(row.window_hours))
        return f"{name} {'was not measured' if row.summary in WORDS else 'is not known'}{window}"
    if row.summary == "category":
        level = next(own for own, code in schema.categories[row.variable].items() if code == value)
        return f"{name} is {level}" + f", not {row.category}" * (row.category not in (level, None))
    is_flag = LEVEL_MARK in row.variable and row.summary in LEVEL_WORDS
    if row.summary in _PERCENTAGES or (is_flag and row.summary == "mean"):
        return f"{row.description}, {value:.0%}"
    if row.summary in ("ever_measured", "latest_mask") or is_flag:
        return f"{''.join(worded(row, schema.step_hours))}, {'yes' if value > 0.5 else 'no'}"
    if row.summary in (*HABITS, "variance"):
        return f"{row.description}, {number(value)}"
    unit = row.unit if isinstance(row.unit, str) else ""
    if row.summary == "slope":
        value, unit = value / schema.step_hours, f"{unit} an hour"
    amount = f"{number(value)} {unit}".strip()
    if row.summary in ("mean_above", "mean_below", "slope", "change"):
        return f"{row.description}, {amount}"
    if row.summary not in WORDS:
        return f"{name} {amount}"
    plain = row._replace(summary=PLAIN_SUMMARIES.get(row.summary, row.summary))
    return f"{name} {amount}, {worded(plain, schema.step_hours)[2]}"
