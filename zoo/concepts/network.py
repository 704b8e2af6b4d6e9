"""The final encoder, built from the rows of concepts.csv and nothing else."""

from typing import Any

import keras
import numpy as np
import pandas as pd

from clinzoo.datasets.schema import Schema
from clinzoo.inputs import StaticTerm, raw_inputs, static_layer
from clinzoo.layers import ConceptBottleneck, Standardize, TermSummary
from clinzoo.layers.summaries import SUMMARIES
from clinzoo.layers.tensor import Tensor


def term_network(table: pd.DataFrame, schema: Schema, concepts: int) -> keras.Model:
    """Returns a network that encodes a case as its concepts, or with 0 concepts as its terms."""
    inputs = raw_inputs(schema)
    terms = _terms(table, schema, inputs)
    if not concepts:
        return keras.Model(inputs, {"encoding": terms}, name="encoder")
    concept_of = pd.factorize(table["concept"])[0]
    active = np.eye(concepts)[concept_of]
    bias = np.zeros(concepts)
    bias[concept_of] = table["concept_bias"]
    bottleneck = ConceptBottleneck(concepts, l1=0, cosine=0, name="concepts")
    bottleneck.set_active(active)
    bottleneck.kernel.assign(active * table[["weight"]].to_numpy())
    bottleneck.bias.assign(bias)
    activations = bottleneck(terms)
    return keras.Model(inputs, {"encoding": activations, "concepts": activations}, name="encoder")


def _terms(table: pd.DataFrame, schema: Schema, inputs: dict[str, Tensor]) -> Tensor:
    """The z-scored terms, in the order of the rows."""
    is_series = table["summary"].isin(SUMMARIES).to_numpy()
    series_rows, static_rows = table[is_series], table[~is_series]
    clip = float(table["clip"].max())
    summary = TermSummary(
        [_series_term(row, schema) for row in series_rows.itertuples()],
        clip=clip,
        name="summaries",
    )
    statics = static_layer(schema, [*map(StaticTerm.of, static_rows.itertuples())])
    parts = [summary(inputs["series"]), statics(inputs["static"])]
    for layer, rows in ((summary, series_rows), (statics, static_rows)):
        layer.standardize.set_statistics(
            rows["value_log_offset"], rows["value_center"], rows["value_scale"]
        )
    order = np.argsort(np.argsort(~is_series, kind="stable"))
    joined = keras.ops.take(keras.layers.Concatenate()(parts), order.tolist(), axis=1)
    standardize = Standardize(clip, name="terms")
    standardize.set_statistics(np.zeros(len(table)), table["term_center"], table["term_scale"])
    return standardize(joined)


def _series_term(row: Any, schema: Schema) -> dict[str, Any]:
    term = {"column": schema.variables.index(row.variable), "summary": row.summary}
    if SUMMARIES[row.summary].windowed:
        term["window_steps"] = round(row.window_hours / schema.step_hours)
    if SUMMARIES[row.summary].thresholded:
        term |= {"threshold": float(row.threshold), "softness": float(row.softness)}
    return term
