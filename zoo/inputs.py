"""How a cohort enters a network."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.layers import Standardize, StaticFeatures
from clinzoo.layers.tensor import Tensor

_BATCH_CELLS = 1_000_000
_SCALING_CASES = 256


class StaticTerm(NamedTuple):
    """A static that is a number, one level of a category, or whether a number is above another."""

    variable: str
    category: str | None = None
    threshold: float | None = None

    @classmethod
    def of(cls, row: Any) -> "StaticTerm":
        """Returns the term of a row of concepts.csv. What is known is above the least number."""
        thresholds = {"above": float(row.threshold), "known": float(np.finfo(np.float32).min)}
        level = row.category if row.summary == "category" else None
        return cls(row.variable, level, thresholds.get(row.summary))


def raw_inputs(schema: Schema) -> dict[str, Tensor]:
    """Returns new Keras inputs for raw clinical values."""
    if schema.image_size:
        return {"image": keras.Input((None, None, 3), name="image")}
    if not schema.variables:
        return {"features": keras.Input((len(schema.static_names),), name="features")}
    return {
        "series": keras.Input((schema.steps, len(schema.variables)), name="series"),
        "static": keras.Input((len(schema.static_names),), name="static"),
    }


def static_terms(schema: Schema) -> list[StaticTerm]:
    """Returns every feature of the statics. Of two levels, the second says it all."""
    terms = []
    for name in schema.static_names:
        levels: list[str | None] = [*schema.categories.get(name, {})] or [None]
        terms += [StaticTerm(name, level) for level in levels[len(levels) == 2 :]]
    return terms


def static_layer(schema: Schema, terms: list[StaticTerm]) -> StaticFeatures:
    """Returns a layer, not yet adapted, that computes the terms."""
    return StaticFeatures(
        columns=[schema.static_names.index(term.variable) for term in terms],
        codes=[
            None if level is None else schema.categories[name][level] for name, level, _ in terms
        ],
        thresholds=[term.threshold for term in terms],
        name="static_features",
    )


def standardized(features: Tensor, inputs: dict[str, Tensor], train: Cohort) -> Tensor:
    """Returns z-scores of features that nothing trains, by a sample of the training cases."""
    sample = train.take(np.random.default_rng(0).permutation(len(train))[:_SCALING_CASES])
    scale = Standardize()
    scale.adapt(apply(keras.Model(inputs, {"features": features}), sample)["features"])
    return scale(features)


def apply(network: keras.Model, cohort: Cohort, **further: Any) -> dict[str, NDArray[np.float32]]:
    """Returns a network's named outputs for a cohort, and any further inputs.

    It runs eagerly: tracing a graph would take longer than the one pass that is needed.
    """
    inputs = cohort.inputs | further
    size = 1 + _BATCH_CELLS // max(1, sum(math.prod(a.shape[1:]) for a in inputs.values()))
    results = [
        network(
            {name: np.asarray(a[start : start + size], np.float32) for name, a in inputs.items()}
        )
        for start in range(0, max(len(cohort), 1), size)
    ]
    return {
        name: np.concatenate([keras.ops.convert_to_numpy(result[name]) for result in results])
        for name in results[0]
    }
