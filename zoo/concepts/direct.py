"""A finished term model's outputs in NumPy, which spares a prediction the import of Keras.

Each term is its summary, and then its scaling. bedside/sql_terms.py has the same two steps.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from clinzoo.concepts.overrides import OVERRIDES
from clinzoo.concepts.scale import Scale
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.term_model import Term, TermModel
from clinzoo.concepts.vocabulary import SHARP, SIDES
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.stays import in_batches
from clinzoo.summaries import EDGE_TOLERANCE, SUMMARIES, View, lowered

# The largest z-score of a single value, as in the layers.
VALUE_CLIP = 4.0

_OPERATIONS = {"ratio": np.divide, "difference": np.subtract}


def term_outputs(model: TermModel, schema: Schema, inputs: Mapping[str, Any]) -> dict[str, Floats]:
    """Returns what the Keras model would: the `risk`, and any `concepts` or `points`.

    Args:
        model: The record, with its readout.
        schema: The model's inputs.
        inputs: Raw values under the Keras model's names, and perhaps `concept_overrides`.
    """
    sparse = model.sparse()
    parts = [sparse.activations(_Batch(schema, own).scores(model)) for own in in_batches(inputs)]
    activations = np.concatenate(parts)
    if OVERRIDES in inputs:
        activations = np.where(np.isnan(inputs[OVERRIDES]), activations, inputs[OVERRIDES])
    risk = expit(activations @ sparse.readout.weights + sparse.readout.bias)
    outputs = {"risk": risk} | ({} if model.is_linear else {"concepts": activations})
    if model.is_card:
        # Each band's weight is the same multiple of its points.
        first = model.terms[0]
        outputs["points"] = np.round(activations[:, 0] * first.points / first.weight)
    return {name: values.astype(np.float32) for name, values in outputs.items()}


def value_score(term: Term, values: Any) -> Floats:
    """Returns the clipped z-scores of values of a term's variable. NaN stays NaN."""
    return np.clip(term.value_statistics.score(values), -VALUE_CLIP, VALUE_CLIP)


def window_steps(term: Term, schema: Schema) -> int:
    """Returns how many of the last steps a term reads."""
    if not SUMMARIES[term.summary].windowed:
        return schema.steps
    return round(term.window_hours / schema.step_hours)


def band_ends(band: Term) -> tuple[float, float]:
    """Returns a band's lowest value, and where it has ended. An open end is infinite."""
    # The Keras model compares the square root of a total, which doubles the tolerance.
    tolerance = EDGE_TOLERANCE * (2 if band.summary == "total" else 1)
    low, high = lowered(np.array([band.low, band.high]), tolerance).tolist()
    return -np.inf if np.isnan(low) else low, np.inf if np.isnan(high) else high


def softness_of(term: Term) -> float:
    """Returns the width of the edge of a share's threshold."""
    return SHARP if np.isnan(term.softness) else term.softness


class _Batch:
    """Some cases. A variable's view is made once, for all of its terms."""

    def __init__(self, schema: Schema, inputs: Mapping[str, Floats]) -> None:
        self.schema, self.inputs = schema, inputs
        self._views: dict[tuple[str, Scale | None], View] = {}

    def scores(self, model: TermModel) -> Floats:
        """Returns the terms' z-scores, `[cases, terms]`."""
        clip = max(term.clip for term in model.terms)
        columns = [(self.summary(t) - t.term_center) / t.term_scale for t in model.terms]
        return np.clip(np.column_stack(columns), -clip, clip)

    def summary(self, term: Term) -> Floats:
        """Returns a term's value for each case, before it is scaled."""
        if term.is_band:
            low, high = band_ends(term)
            values = self._static(term.variable) if term.is_static else self._of_line(term)
            return ((values >= low) & (values < high)).astype(float)
        return self._of_static(term) if term.is_static else self._of_series(term)

    def _of_static(self, term: Term) -> Floats:
        values = self._static(term.variable).astype(np.float32)
        if term.summary == "category":
            found = values == self.schema.categories[term.variable][str(term.category)]
        elif term.summary == "above":
            found = values > np.float32(term.threshold)
        elif term.summary == "known":
            found = np.ones(len(values))
        elif term.summary == "value":
            found = value_score(term, values)
        else:
            side = SIDES[term.summary]
            held = (np.maximum if side > 0 else np.minimum)(values, term.threshold)
            found = side * value_score(term, held)
        return np.where(np.isnan(values), 0.0, found)

    def _of_series(self, term: Term) -> Floats:
        summary = SUMMARIES[term.summary]
        return summary.compute(self._view(term, summary.reads_raw))[0, :, 0]

    def _of_line(self, band: Term) -> Floats:
        """Returns the summary that a band reads, in clinical units, or NaN if there is no value."""
        view = self._view(band, is_raw=True)
        is_total = band.summary == "total"
        values = view.total(view.values) if is_total else SUMMARIES[band.summary].compute(view)
        return np.where(view.total(view.mask) > 0, values, np.nan)[0, :, 0]

    def _view(self, term: Term, is_raw: bool) -> View:
        steps, key = self.schema.steps, (term.variable, None if is_raw else term.value_statistics)
        if key not in self._views:
            raw = self._derived(term.formula) if term.formula else self._column(term.variable)
            values = raw if is_raw else value_score(term, raw)
            self._views[key] = View.of(values[..., None])
        is_inside = np.arange(steps) >= steps - window_steps(term, self.schema)
        return replace(
            self._views[key],
            window=is_inside.astype(float)[None, None],
            threshold=value_score(term, term.threshold),
            softness=softness_of(term),
        )

    def _static(self, name: str) -> Floats:
        static = self.inputs["static" if self.schema.variables else "features"]
        return static[:, self.schema.static_names.index(name)].astype(float)

    def _column(self, variable: str) -> Floats:
        return self.inputs["series"][..., self.schema.variables.index(variable)].astype(float)

    def _derived(self, formula: str) -> Floats:
        """Returns what the layer `DerivedVariables` appends."""
        parsed = json.loads(formula)
        first, *others = map(self._operand, parsed["operands"])
        if not others:
            return first
        steps = np.where(np.isnan(others[0]), 0, np.arange(self.schema.steps))
        last_known = np.take_along_axis(others[0], np.maximum.accumulate(steps, axis=1), axis=1)
        return _OPERATIONS[parsed["operation"]](first, last_known)

    def _operand(self, operand: Mapping[str, Any]) -> Floats:
        values, *fallbacks = map(self._column, operand["variables"])
        for fallback in fallbacks:
            values = np.where(np.isnan(values), fallback, values)
        return np.clip(values * operand["factor"], operand["low"], operand["high"])
