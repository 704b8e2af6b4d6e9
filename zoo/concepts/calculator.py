"""The values of any list of terms, each scaled by the training cases."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import ArrayLike

from clinzoo.concepts.derived import Formulas, layer_formulas, with_derived
from clinzoo.concepts.scale import Scale
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import KEYS, STATIC_SUMMARIES
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import StaticTerm, static_layer, static_terms
from clinzoo.layers import DerivedVariables, Standardize, StaticFeatures
from clinzoo.layers.summaries import SUMMARIES, View

_BLOCK_CELLS = 1_000_000
_VALUE_SCALES = [f"value_{name}" for name in Scale._fields]


@dataclass(frozen=True)
class Features:
    """Terms with all that is needed to compute them, and their z-scores `[cases, terms]`."""

    table: pd.DataFrame
    values: Floats

    def __add__(self, other: "Features") -> "Features":
        table = pd.concat([self.table, other.table], ignore_index=True)
        return Features(table, np.concatenate([self.values.T, other.values.T]).T)

    def take(self, rows: ArrayLike) -> "Features":
        """Returns the terms at some positions."""
        at = np.asarray(rows, np.intp)
        return Features(self.table.iloc[at].reset_index(drop=True), self.values[:, at])


class Calculator:
    """Computes terms. A list of terms is a table with the columns of `KEYS`.

    Attributes:
        schema: The data's, with the derived variables too.
        series: The training cases' raw values of all those variables.
        scales: By variable, its way to z-scores.
        statics: The terms of the statics.
    """

    def __init__(
        self,
        schema: Schema,
        train: Cohort,
        log_skewed: bool = True,
        formulas: Formulas | None = None,
    ) -> None:
        self.train, self.formulas = train, dict(formulas or {})
        self._own_schema = schema
        self.series = with_derived_values(train, self.formulas, schema).series
        self.schema = _with_ranges(with_derived(schema, self.formulas), self.series)
        self._standardize = Standardize(log_skewed=log_skewed)
        self._standardize.adapt(self.series)
        columns = zip(*self._standardize.statistics().values(), strict=True)
        self.scales = dict(zip(self.schema.variables, map(Scale._make, columns), strict=True))
        self._view = self._viewed(self.series)
        self.statics = static_rows(schema)

    def features(self, terms: pd.DataFrame) -> Features:
        """Returns the terms with their scales, and their values for the training cases."""
        table = terms[KEYS].reset_index(drop=True)
        scales = [self.scales.get(name, (0, 0, 1)) for name in table["variable"]]
        table[_VALUE_SCALES] = np.reshape(scales, (-1, 3)).astype(float)
        if (is_static := table["summary"].isin(STATIC_SUMMARIES)).any():
            statistics = self._static(table[is_static]).standardize.statistics()
            table.loc[is_static, _VALUE_SCALES] = np.transpose([*statistics.values()])
        values = self._unscaled(table, self.train)
        scale = Standardize()
        scale.adapt(values)
        _, table["term_center"], table["term_scale"] = scale.statistics().values()
        table["clip"] = scale.clip
        table["formula"] = table["variable"].map(self.formulas)
        table["system"] = table["variable"].map(self.schema.systems(table["variable"].unique()))
        return Features(table, _scaled(table, values))

    def values(self, table: pd.DataFrame, cohort: Cohort) -> Floats:
        """Returns the values of a `Features` table for other cases."""
        return _scaled(table, self._unscaled(table, cohort))

    def _viewed(self, series: Floats) -> View:
        return View.of(ops.concatenate([self._standardize(part) for part in _parts(series)]))

    def _static(self, rows: pd.DataFrame) -> StaticFeatures:
        layer = static_layer(self.schema, [*map(StaticTerm.of, rows.itertuples())])
        layer.adapt(self.train.static)
        return layer

    def _unscaled(self, table: pd.DataFrame, cohort: Cohort) -> Floats:
        series, view = self.series, self._view
        if cohort is not self.train:
            series = with_derived_values(cohort, self.formulas, self._own_schema).series
            view = self._viewed(series)
        is_static = table["summary"].isin(STATIC_SUMMARIES).to_numpy()
        column = pd.Index(self.schema.variables).get_indexer(pd.Index(table["variable"]))
        values = np.zeros((len(cohort), len(table)), np.float32, order="F")
        if is_static.any():
            statics = self._static(table[is_static])(cohort.static)
            values[:, is_static] = ops.convert_to_numpy(statics)
        lengths = (table["window_hours"] / self.schema.step_hours).round().fillna(view.steps)
        inside = np.arange(view.steps) >= view.steps - lengths.to_numpy(float)[:, None, None]
        scales = map(Scale._make, table[_VALUE_SCALES].to_numpy())
        scores = [
            scale.score(level) for scale, level in zip(scales, table["threshold"], strict=True)
        ]
        clip = self._standardize.clip
        thresholds = np.clip(scores, -clip, clip).astype(np.float32)
        softness = table["softness"].to_numpy(np.float32)
        size = 1 + _BLOCK_CELLS // max(len(cohort) * view.steps, 1)
        for name, summary in SUMMARIES.items():
            members = np.flatnonzero(table["summary"] == name)
            for start in range(0, len(members), size):
                block = members[start : start + size]
                if summary.reads_raw:
                    own = View.of(ops.convert_to_tensor(series[..., column[block]]))
                else:
                    parts = (ops.take(t, column[block], axis=0) for t in (view.values, view.mask))
                    own = View(*parts)
                own = replace(
                    own,
                    window=ops.convert_to_tensor(inside[block].astype(np.float32)),
                    threshold=ops.convert_to_tensor(thresholds[block, None, None]),
                    softness=ops.convert_to_tensor(softness[block, None, None]),
                )
                values[:, block] = ops.convert_to_numpy(summary.compute(own))[..., 0].T
        return values


def with_derived_values(cohort: Cohort, formulas: Formulas, schema: Schema) -> Cohort:
    """Returns the cohort whose variables end with the derived ones."""
    if not formulas:
        return cohort
    derive, named = (
        DerivedVariables(layer_formulas(formulas, schema)),
        with_derived(schema, formulas),
    )
    series = np.concatenate([ops.convert_to_numpy(derive(part)) for part in _parts(cohort.series)])
    return replace(cohort, series=series, variables=named.variables, units=named.units)


def static_rows(schema: Schema) -> pd.DataFrame:
    """Returns each static's value, or each level of a category, as a list of terms."""
    statics = pd.DataFrame(static_terms(schema), columns=StaticTerm._fields, dtype=object)
    statics["summary"] = np.where(statics["category"].isna(), "value", "category")
    return statics.drop(columns="threshold").reindex(columns=KEYS)


def _with_ranges(schema: Schema, series: Floats) -> Schema:
    """Returns the schema with the usual range of each derived variable too."""
    ranges = dict(schema.ranges["series"])
    for at, name in enumerate(schema.variables):
        if name not in ranges and not np.isnan(series[..., at]).all():
            ranges[name] = np.nanpercentile(series[..., at], (1, 99)).tolist()
    return replace(schema, ranges={**schema.ranges, "series": ranges})


def _parts(series: Floats) -> list[Floats]:
    return np.array_split(series, 1 + series.size // (20 * _BLOCK_CELLS))


def _scaled(table: pd.DataFrame, values: Floats) -> Floats:
    center, scale, clip = table[["term_center", "term_scale", "clip"]].to_numpy(np.float32).T
    values -= center
    values /= scale
    return np.clip(values, -clip, clip, out=values)
