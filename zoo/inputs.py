"""How a cohort enters a network."""

from typing import NamedTuple

import keras
import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.layers import StaticFeatures
from clinzoo.layers.tensor import Tensor

_BATCH_CELLS = 1_000_000


class StaticTerm(NamedTuple):
    """A static that is a number, or one level of a static that is a category."""

    variable: str
    category: str | None = None


def raw_inputs(schema: Schema) -> dict[str, Tensor]:
    """Returns new Keras inputs for raw clinical values."""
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
        codes=[None if level is None else schema.categories[name][level] for name, level in terms],
        name="static_features",
    )


def apply(network: keras.Model, cohort: Cohort) -> dict[str, NDArray[np.float32]]:
    """Returns a network's named outputs for a cohort.

    It runs eagerly: tracing a graph would take longer than the one pass that is needed.
    """
    size = max(1, _BATCH_CELLS // max(1, cohort.series[:1].size + cohort.static[:1].size))
    results = [
        network({name: array[start : start + size] for name, array in cohort.inputs.items()})
        for start in range(0, max(len(cohort), 1), size)
    ]
    return {
        name: np.concatenate([keras.ops.convert_to_numpy(result[name]) for result in results])
        for name in results[0]
    }
