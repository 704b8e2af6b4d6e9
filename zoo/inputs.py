"""How a cohort enters a network."""

from typing import Any, NamedTuple

import keras
import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.stays import all_inputs, in_batches
from clinzoo.layers import Standardize, StaticFeatures
from clinzoo.layers.tensor import Tensor

# The name of a layer up to which an encoder may have nothing to train.
BACKBONE_FEATURES = "backbone_features"
# The name of an encoder's further output, which only a gate reads.
CONTEXT = "context"
# The name of the input that takes a clinician's judgement.
EXPERT = "expert"

_SCALING_CASES = 256
_SIDES = {"value_above": 1, "value_below": -1}


class StaticTerm(NamedTuple):
    """A static that is a number, one level of a category, or a number beside a threshold."""

    variable: str
    category: str | None = None
    threshold: float | None = None
    side: int = 0

    @classmethod
    def of(cls, row: Any) -> "StaticTerm":
        """Returns the static term of a row. "Is known" becomes "is above the least number"."""
        if row.summary == "known":
            return cls(row.variable, threshold=float(np.finfo(np.float32).min))
        level = row.category if row.summary == "category" else None
        threshold = None if np.isnan(row.threshold) else float(row.threshold)
        return cls(row.variable, level, threshold, _SIDES.get(row.summary, 0))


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
    """Returns every feature of the statics. A category of two levels needs only the second."""
    terms = []
    for name in schema.static_names:
        levels: list[str | None] = [*schema.categories.get(name, {})] or [None]
        terms += [StaticTerm(name, level) for level in levels[len(levels) == 2 :]]
    return terms


def static_layer(
    schema: Schema, terms: list[StaticTerm], name: str = "static_features"
) -> StaticFeatures:
    """Returns a layer, not yet adapted, that computes the terms."""
    return StaticFeatures(
        columns=[schema.static_names.index(term.variable) for term in terms],
        codes=[
            None if level is None else schema.categories[own][level] for own, level, *_ in terms
        ],
        thresholds=[term.threshold for term in terms],
        sides=[term.side for term in terms],
        name=name,
    )


def scaled_series_inputs(train: Cohort) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """Returns new raw inputs, the series' z-scores with their gaps, and the statics' features."""
    schema = Schema.of(train)
    inputs = raw_inputs(schema)
    standardize = Standardize(log_skewed=True, name="standardize")
    standardize.adapt(train.series)
    statics = static_layer(schema, static_terms(schema))
    statics.adapt(train.static)
    return inputs, standardize(inputs["series"]), statics(inputs["static"])


def standardized(
    features: Tensor, inputs: dict[str, Tensor], train: Cohort, name: str | None = None
) -> Tensor:
    """Returns z-scores of features that nothing trains, by a sample of the training cases."""
    sample = train.take(np.random.default_rng(0).permutation(len(train))[:_SCALING_CASES])
    scale = Standardize(name=name)
    scale.adapt(apply(keras.Model(inputs, {"features": features}), sample)["features"])
    return scale(features)


def apply(network: keras.Model, cohort: Cohort, **further: Any) -> dict[str, NDArray[np.float32]]:
    """Returns a network's named outputs for a cohort, and any further inputs.

    Whole stays get a row for each of their steps. It runs eagerly: tracing a graph would take
    longer than the one pass that is needed.
    """
    inputs = all_inputs(cohort) | further
    if isinstance(network.input, dict) and EXPERT in network.input:
        inputs[EXPERT] = cohort.judgements
    results = [
        network({name: np.asarray(array, np.float32) for name, array in batch.items()})
        for batch in in_batches(inputs)
    ]
    return {
        name: np.concatenate([keras.ops.convert_to_numpy(result[name]) for result in results])
        for name in results[0]
    }
