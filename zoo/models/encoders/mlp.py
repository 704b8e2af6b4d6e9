"""The encoder of tables."""

import keras
import numpy as np
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import raw_inputs, static_layer, static_terms
from clinzoo.layers import QuantileRamps
from clinzoo.layers.seeds import Seeds
from clinzoo.layers.tensor import Tensor
from clinzoo.settings.networks import MlpSettings


def mlp(train: Cohort, settings: MlpSettings, seeds: Seeds) -> keras.Model:
    """Gives the last hidden layer beside the scaled features, so a head can use them directly.

    A number also gives its `QuantileRamps`, and a column with gaps the feature "is missing".
    """
    schema = Schema.of(train)
    inputs = raw_inputs(schema)
    encoding = features = _features(inputs["features"], train, schema, settings.bins)
    ridge = keras.regularizers.L2(settings.l2)
    for number in range(1, settings.hidden_layers + 1):
        layer = seeds.dense(
            settings.units, "relu", kernel_regularizer=ridge, name=f"hidden_{number}"
        )
        encoding = seeds.dropout(settings.dropout)(layer(encoding))
    if settings.hidden_layers:
        encoding = keras.layers.Concatenate()([features, encoding])
    return keras.Model(inputs, {"encoding": encoding}, name="encoder")


def _features(raw: Tensor, train: Cohort, schema: Schema, bins: int) -> Tensor:
    scale = static_layer(schema, static_terms(schema))
    scale.adapt(train.static)
    parts = [scale(raw)]
    numbers = [
        at
        for at, (name, column) in enumerate(zip(train.static_names, train.static.T, strict=True))
        if name not in train.categories and len(np.unique(column[~np.isnan(column)])) > 2
    ]
    if numbers and bins:
        ramps = QuantileRamps(bins, name="ramps")
        ramps.adapt(train.static[:, numbers])
        parts.append(ramps(ops.take(raw, numbers, axis=1)))
    if gappy := np.flatnonzero(np.isnan(train.static).any(axis=0)).tolist():
        parts.append(ops.cast(ops.isnan(ops.take(raw, gappy, axis=1)), "float32"))
    return ops.concatenate(parts, axis=-1)
