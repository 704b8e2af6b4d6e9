"""The values of any list of terms, each scaled by the training cases."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import ArrayLike

from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import KEYS, STATIC_SUMMARIES
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import StaticTerm, static_layer, static_terms
from clinzoo.layers import Standardize, StaticFeatures
from clinzoo.layers.summaries import SUMMARIES, View

_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Features:
    """Terms with all that is needed to compute them, and their z-scores `[cases, terms]`."""

    table: pd.DataFrame
    values: Floats

    def __add__(self, other: "Features") -> "Features":
        table = pd.concat([self.table, other.table], ignore_index=True)
        return Features(table, np.concatenate([self.values.T, other.values.T]).T)


class Calculator:
    """Computes terms. A list of terms is a table with the columns of `KEYS`.

    Attributes:
        scale: Takes the variables' values to z-scores.
        statics: The terms of the statics.
    """

    def __init__(self, schema: Schema, train: Cohort, log_skewed: bool = True) -> None:
        self.schema, self.train = schema, train
        self.scale = Standardize(log_skewed=log_skewed)
        self.scale.adapt(train.series)
        self._view = self._viewed(train)
        statics = pd.DataFrame(static_terms(schema), columns=StaticTerm._fields, dtype=object)
        statics["summary"] = np.where(statics["category"].isna(), "value", "category")
        self.statics = statics.drop(columns="threshold").reindex(columns=KEYS)

    def features(self, terms: pd.DataFrame) -> Features:
        """Returns the terms with their scales, and their values for the training cases."""
        table = terms[KEYS].reset_index(drop=True)
        is_static, column = self._columns(table)
        of_statics = self._static(table[is_static]).standardize.statistics()
        for name, of_series in self.scale.statistics().items():
            both = np.concatenate([of_series, of_statics[name]])
            table[f"value_{name}"] = both[column + is_static * len(of_series)]
        values = self._unscaled(table, self.train)
        scale = Standardize()
        scale.adapt(values)
        _, table["term_center"], table["term_scale"] = scale.statistics().values()
        table["clip"] = scale.clip
        return Features(table, _scaled(table, values))

    def values(self, table: pd.DataFrame, cohort: Cohort) -> Floats:
        """Returns the values of a `Features` table for other cases."""
        return _scaled(table, self._unscaled(table, cohort))

    def scores(self, clinical: ArrayLike) -> Floats:
        """Returns the z-scores of values `[..., variables]`."""
        return ops.convert_to_numpy(self.scale(np.asarray(clinical, np.float32)))

    def rounded(self, scores: Floats) -> Floats:
        """Returns the clinical values of z-scores `[..., variables]`, short enough to print.

        One unit in the last place is at most a tenth of a standard deviation.
        """
        clinical = self.scale.to_clinical(scores)
        digits = 10.0 ** np.ceil(1 - np.log10(self.scale.to_clinical(scores + 1) - clinical))
        return np.round(clinical * digits) / digits + 0.0

    def _viewed(self, cohort: Cohort) -> View:
        parts = np.array_split(cohort.series, 1 + cohort.series.size // (20 * _BLOCK_CELLS))
        return View.of(ops.concatenate([self.scale(part) for part in parts]))

    def _columns(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Whether each term is a static's, and its place among those or among the variables."""
        is_static = table["summary"].isin(STATIC_SUMMARIES).to_numpy()
        variables = {name: at for at, name in enumerate(self.schema.variables)}
        places = table["variable"].map(variables).fillna(0).to_numpy(int, copy=True)
        places[is_static] = np.arange(is_static.sum())
        return is_static, places

    def _static(self, rows: pd.DataFrame) -> StaticFeatures:
        layer = static_layer(self.schema, [*map(StaticTerm.of, rows.itertuples())])
        layer.adapt(self.train.static)
        return layer

    def _unscaled(self, table: pd.DataFrame, cohort: Cohort) -> Floats:
        view = self._view if cohort is self.train else self._viewed(cohort)
        is_static, column = self._columns(table)
        values = np.zeros((len(cohort), len(table)), np.float32, order="F")
        values[:, is_static] = ops.convert_to_numpy(self._static(table[is_static])(cohort.static))
        lengths = (table["window_hours"] / self.schema.step_hours).round().fillna(view.steps)
        inside = np.arange(view.steps) >= view.steps - lengths.to_numpy(float)[:, None, None]
        per_term = Standardize()
        per_term.set_statistics(*(table[f"value_{name}"] for name in self.scale.statistics()))
        thresholds = per_term(table["threshold"].to_numpy(np.float32)[None])[0]
        softness = table["softness"].to_numpy(np.float32)
        size = 1 + _BLOCK_CELLS // max(len(cohort) * view.steps, 1)
        for name, summary in SUMMARIES.items():
            members = np.flatnonzero(table["summary"] == name)
            for start in range(0, len(members), size):
                block = members[start : start + size]
                own = replace(
                    view,
                    values=ops.take(view.values, column[block], axis=0),
                    mask=ops.take(view.mask, column[block], axis=0),
                    window=ops.convert_to_tensor(inside[block].astype(np.float32)),
                    threshold=ops.take(thresholds, block)[:, None, None],
                    softness=ops.convert_to_tensor(softness[block, None, None]),
                )
                values[:, block] = ops.convert_to_numpy(summary.compute(own))[..., 0].T
        return values


def _scaled(table: pd.DataFrame, values: Floats) -> Floats:
    center, scale, clip = table[["term_center", "term_scale", "clip"]].to_numpy(np.float32).T
    values -= center
    values /= scale
    return np.clip(values, -clip, clip, out=values)
