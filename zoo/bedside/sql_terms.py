"""A term in SQL: its summary, and then its scaling, as in concepts/direct.py."""

from collections.abc import Mapping

import numpy as np

from clinzoo.bedside.sql_text import double, flag, held, literal, plus, sigmoid, when
from clinzoo.concepts.direct import VALUE_CLIP, band_ends, softness_of, value_score, window_steps
from clinzoo.concepts.term_model import Term
from clinzoo.concepts.vocabulary import PLAIN_SUMMARIES, SIDES
from clinzoo.datasets.schema import Schema
from clinzoo.summaries import SUMMARIES, TIE

# By summary of how far values pass a threshold, how it combines them.
_OF_EXCESS = {
    **PLAIN_SUMMARIES,
    **dict.fromkeys(("mean_above", "mean_below"), "mean"),
    "minimum_below": "maximum",
}


def contribution(term: Term, summary: str, clip: float) -> str:
    """Returns what a term adds to its concept or card, given its summary. That is never NULL."""
    if not np.isnan(term.points):  # A card's terms are 0 or 1, and are not scaled.
        return f"{literal(term.points)} * {summary}"
    score = f"({plus(summary, -term.term_center)}) / {literal(term.term_scale)}"
    return f"{literal(term.weight)} * {held(score, -clip, clip)}"


def static_summary(term: Term, column: str) -> str:
    """Returns the summary of a static's term. A category's column holds its level."""
    if term.is_band:
        return _in_band(term, column)
    if term.summary == "category":
        return flag(f"{column} = {literal(term.category)}")
    if term.summary == "known":
        return flag(f"{column} IS NOT NULL")
    if term.summary == "above":
        # The model compares in 32 bits.
        return flag(f"CAST({column} AS REAL) > CAST({literal(term.threshold)} AS REAL)")
    if term.summary == "value":
        score = _z_score(term, column)
    elif SIDES[term.summary] > 0:
        score = _z_score(term, f"GREATEST({column}, {literal(term.threshold)})")
    else:
        score = "-" + _z_score(term, f"LEAST({column}, {literal(term.threshold)})")
    return f"CASE WHEN {column} IS NULL THEN 0 ELSE {score} END"


class SeriesTerms:
    """Makes summaries that aggregate a stay's rows. A row is one `step`, from 1.

    Args:
        schema: The model's inputs.
        columns: By variable, its column of raw values, which is NULL where it was not measured.

    Attributes:
        further: By name, each further column that the summaries made so far need in the rows.
    """

    def __init__(self, schema: Schema, columns: Mapping[str, str]) -> None:
        self.schema, self.columns = schema, columns
        self.further: dict[str, str] = {}

    def summary(self, term: Term) -> str:
        """Returns the summary of a term. It has the neutral value of summaries.py for no data."""
        raw = self.columns[term.variable]
        first = self.schema.steps - window_steps(term, self.schema) + 1
        if term.is_band and term.summary == "total":
            return _in_band(term, f"SUM({_since(first, raw)})")
        if term.is_band:
            return _in_band(term, self.of_values(term.summary, raw, raw, first))
        if of_measuring := self._of_measuring(term.summary, raw, first):
            return of_measuring
        value = raw
        if not SUMMARIES[term.summary].reads_raw:
            value = self._column(f"{raw}_z", when(f"{raw} IS NOT NULL", _z_score(term, raw)))
        if term.summary in SIDES:
            return f"COALESCE({self._of_threshold(term, raw, value, first)}, 0)"
        return f"COALESCE({self.of_values(term.summary, raw, value, first)}, 0)"

    def of_values(self, summary: str, raw: str, value: str, first: int) -> str:
        """Returns a summary of values from the step `first` on, which is NULL if there are none.

        `value` is the column `raw`, or anything computed from it that is NULL where that is.
        """
        inside, time = _since(first, value), _since(first, _time(raw))
        match summary:
            case "mean":
                return f"AVG({inside})"
            case "minimum":
                return f"MIN({inside})"
            case "maximum":
                return f"MAX({inside})"
            case "variance":
                # The databases' own function is not the same one everywhere.
                squares = f"SUM({value} * {inside}) - SUM({inside}) * AVG({inside})"
                return f"({squares}) / GREATEST(COUNT({inside}) - 1, 1)"
            case "latest":
                last = self._column(f"{raw}_last", f"MAX({_time(raw)}) OVER (PARTITION BY stay_id)")
                return f"MAX({when(f'step = {last}', value)})"
            case "change":
                return f"AVG({inside}) - AVG({when(f'step < {first}', value)})"
            case "slope":
                return f"(SUM(step * {inside}) - SUM({time}) * AVG({inside})) / {_spread(time)}"
            case "total":
                return f"SUM({inside}) / SQRT(ABS(SUM({inside})) + 1e-6)"
        raise NotImplementedError(f"The summary {summary} has no SQL.")

    def _of_threshold(self, term: Term, raw: str, value: str, first: int) -> str:
        beyond = plus(value, -float(value_score(term, term.threshold)))
        beyond = beyond if SIDES[term.summary] > 0 else f"-({beyond})"
        if term.summary in _OF_EXCESS:
            counted = f"GREATEST({beyond}, 0)"
        elif softness_of(term) > 0:
            counted = sigmoid(f"({beyond}) / {literal(max(softness_of(term), TIE))}")
        else:
            counted = double(flag(f"{beyond} > {literal(TIE)}"))
        summary = _OF_EXCESS.get(term.summary, "mean")
        return self.of_values(summary, raw, when(f"{raw} IS NOT NULL", counted), first)

    def _of_measuring(self, summary: str, raw: str, first: int) -> str | None:
        """Returns a summary that sees only when a variable was measured, or None for another."""
        steps, count = self.schema.steps, double(f"COUNT({_since(first, raw)})")
        width = steps - first + 1

        def counted(condition: str) -> str:
            return f"COUNT({when(condition, raw)})"

        match summary:
            case "ever_measured":
                return f"2 * ({sigmoid(f'10 * {count}')}) - 1"
            case "indicator_mean":
                return f"{count} / {width}"
            case "indicator_variance":
                return f"{count} * ({width} - {count}) / {max(width * (width - 1), 1)}"
            case "switches":
                # Each run of measured steps has a start and a stop, except at the window's ends.
                earlier = "ORDER BY step ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
                over = f"OVER (PARTITION BY stay_id {earlier})"
                previous = self._column(f"{raw}_previous", f"MAX({_time(raw)}) {over}")
                runs = f"{count} - {counted(f'step > {first} AND step = {previous} + 1')}"
                ends = f"{counted(f'step = {first}')} - {counted(f'step = {steps}')}"
                return f"(2 * ({runs}) - {ends}) / {width}"
            case "first_measured":
                return f"COALESCE(MIN({_time(raw)}), {steps + 1})"
            case "last_measured":
                return f"COALESCE(MAX({_time(raw)}), 0)"
            case "latest_mask":
                return double(counted(f"step = {steps}"))
            case "slope_error":
                return f"1 / {_spread(_since(first, _time(raw)))}"
        return None

    def _column(self, name: str, value: str) -> str:
        """Adds a further column, unless it is there, and returns its name."""
        while self.further.setdefault(name, value) != value:
            name += "_"
        return name


def _in_band(band: Term, value: str) -> str:
    ends = zip((">=", "<"), band_ends(band), strict=True)
    tests = [f"{value} {sign} {end:.10g}" for sign, end in ends if np.isfinite(end)]
    return flag(" AND ".join(tests) or f"{value} IS NOT NULL")


def _z_score(term: Term, value: str) -> str:
    if term.value_log_offset > 0:
        value = f"LN({plus(f'GREATEST({value}, 0)', term.value_log_offset)})"
    score = f"({plus(value, -term.value_center)}) / {literal(term.value_scale)}"
    return held(score, -VALUE_CLIP, VALUE_CLIP)


def _since(first: int, value: str) -> str:
    return when(f"step >= {first}", value) if first > 1 else value


def _time(raw: str) -> str:
    return when(f"{raw} IS NOT NULL", "step")


def _spread(time: str) -> str:
    """The sum of the squared distances of the measured steps from their mean, at least 1/2."""
    return f"GREATEST(COALESCE(SUM(step * {time}) - SUM({time}) * AVG({time}), 0), 0.5)"
