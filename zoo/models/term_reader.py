"""What a finished term model makes of clinical values, for those who read it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import keras
import numpy as np
import pandas as pd
from scipy.special import expit

from clinzoo.concepts.calculator import with_derived_values
from clinzoo.concepts.derived import formulas_of, with_derived
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.term_model import Term, TermModel
from clinzoo.concepts.vocabulary import DIRECTIONS, PLAIN_SUMMARIES, SHARES, STRICT
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.models.terms import TermLayers

_CURVE_POINTS = 41
# The z-score of the 99th percentile, for a derived variable, whose range a run does not store.
_USUAL_SCORE = 2.33


class TermReader:
    """Reads one model. Here a derived variable is a variable like any other.

    The *average patient* has every term at its mean in the training data.

    Attributes:
        schema: The model's, with its derived variables too.
    """

    def __init__(self, concepts: pd.DataFrame, schema: Schema) -> None:
        """Takes the rows of a concepts.csv that has a `risk_bias`."""
        self.model, formulas = TermModel.from_table(concepts), formulas_of(concepts)
        self.terms = [replace(term, formula=None) for term in self.model.terms]
        self.schema = with_derived(schema, formulas)
        self._derive = partial(with_derived_values, formulas=formulas, schema=schema)

    def risks(self, scores: Floats) -> Floats:
        """Returns the risks of the terms' z-scores, `[cases, terms]`."""
        return expit(self.model.sparse().logits(scores))

    def measurements(self, cohort: Cohort) -> Floats:
        """Returns `[cases, terms]`: what each term reads, in clinical units, or NaN for nothing.

        A term of how far a value passes a threshold reads that value.
        """
        cohort = self._derive(cohort)
        values = np.zeros((len(cohort), len(self.terms)))
        of_series = [at for at, term in enumerate(self.terms) if not term.is_static]
        if of_series:
            # Without scales, the layer's summaries are in clinical units.
            plain = [_unscaled(self.terms[at], self.schema) for at in of_series]
            counts = [replace(t, summary="ever_measured", threshold=np.nan) for t in plain]
            found, is_measured = np.split(self._values([*plain, *counts], cohort.inputs), 2, axis=1)
            found = np.where([term.summary == "total" for term in plain], found * abs(found), found)
            needs_values = [
                term.summary in (*DIRECTIONS, "change", "slope", "variance") for term in plain
            ]
            values[:, of_series] = np.where((is_measured < 0.5) & needs_values, np.nan, found)
        for at, term in enumerate(self.terms):
            if term.is_static:
                values[:, at] = cohort.static[:, cohort.static_names.index(term.variable)]
        return values

    def curves(self) -> pd.DataFrame:
        """Returns the `risk` of the average patient, were one `variable` to stay at a `value`."""
        drawn = [term for term in self.terms if term.summary in DIRECTIONS]
        grids = {term.variable: self._grid(term) for term in drawn}
        series = np.zeros((_CURVE_POINTS, self.schema.steps, len(self.schema.variables)))
        static = np.zeros((_CURVE_POINTS, len(self.schema.static_names)))
        for name, grid in grids.items():
            series[..., [own == name for own in self.schema.variables]] = grid[:, None, None]
            static[:, [own == name for own in self.schema.static_names]] = grid[:, None]
        inputs = {"series": series, "static": static} if series.size else {"features": static}
        scores = self._values(self.terms, inputs, scaled=True)
        tables = [pd.DataFrame({"variable": [], "value": [], "risk": []})] * (not grids)
        for name, grid in grids.items():
            is_own = [term in drawn and term.variable == name for term in self.terms]
            risks = self.risks(scores * is_own)
            tables.append(pd.DataFrame({"variable": name, "value": grid, "risk": risks}))
        return pd.concat(tables, ignore_index=True)

    def _grid(self, term: Term) -> Floats:
        """Returns values from the 1st to the 99th percentile, evenly spaced on its own scale."""
        scale, ranges = term.value_statistics, self.schema.ranges
        ends = ranges["static" if term.is_static else "series"].get(term.variable)
        low, high = (-_USUAL_SCORE, _USUAL_SCORE) if ends is None else scale.score(ends)
        return scale.to_clinical(np.linspace(low, high, _CURVE_POINTS)).round(9) + 0.0

    def _values(
        self, terms: list[Term], inputs: Mapping[str, Floats], scaled: bool = False
    ) -> Floats:
        layers = TermLayers(terms, self.schema, window_temperature=0.0)
        if scaled:
            layers.set_scales()
        network = keras.Model(layers.inputs, layers.scores)
        tensors = {name: np.asarray(array, np.float32) for name, array in inputs.items()}
        return keras.ops.convert_to_numpy(network(tensors)).astype(float)


def _unscaled(term: Term, schema: Schema) -> Term:
    summary = PLAIN_SUMMARIES.get(term.summary, term.summary)
    # A summary without a window reads every step, and so must the count of its values.
    hours = schema.steps * schema.step_hours if np.isnan(term.window_hours) else term.window_hours
    return replace(
        term, summary=summary, window_hours=hours, softness=STRICT if summary in SHARES else np.nan
    )
