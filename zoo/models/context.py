"""What a gate sees of a case besides the few terms of a finished model."""

from collections.abc import Collection

import keras

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import CONTEXT, static_layer, static_terms
from clinzoo.layers import SoftWindowSummary


def with_context(
    encoder: keras.Model, schema: Schema, train: Cohort, forbidden: Collection[str]
) -> keras.Model:
    """Returns the encoder with the output "context": every static, and every variable's mean.

    An expert's blind spot need have nothing to do with the risk, so the terms may not show it.
    """
    inputs = encoder.input
    terms = [term for term in static_terms(schema) if term.variable not in forbidden]
    statics = static_layer(schema, terms, name="context_statics")
    statics.adapt(train.static)
    parts = [statics(inputs.get("static", inputs.get("features")))]
    if schema.variables:
        columns = [at for at, name in enumerate(schema.variables) if name not in forbidden]
        means = SoftWindowSummary(
            terms=[{"column": at, "summary": "mean"} for at in columns],
            initial_window=1,
            window_temperature=0,
            log_skewed=True,
            trainable=False,
            name="context_means",
        )
        means.adapt(train.series)
        parts.append(means(inputs["series"]))
    context = keras.layers.Concatenate(name=CONTEXT)(parts)
    return keras.Model(inputs, {**encoder.output, CONTEXT: context}, name="encoder")
