"""The encoder of tables."""

import keras
import numpy as np
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.encoders.base import Encoder
from clinzoo.inputs import raw_inputs, static_layer, static_terms
from clinzoo.layers import QuantileRamps
from clinzoo.layers.tensor import Tensor


class Mlp(Encoder):
    """Gives the last hidden layer beside the scaled features, so a head can use them directly.

    A number also gives its `QuantileRamps`, and a column with gaps the feature "is missing".
    """

    averaging = 0.96

    def build(self, train: Cohort) -> None:
        inputs = raw_inputs(self.schema)
        features = self._features(inputs["features"], train)
        self.hidden = [
            keras.layers.Dense(self.settings.units, "relu", name=f"hidden_{number + 1}")
            for number in range(self.settings.hidden_layers or 0)
        ]
        encoding = features
        for layer in self.hidden:
            encoding = keras.layers.Dropout(self.settings.dropout)(layer(encoding))
        if self.hidden:
            encoding = keras.layers.Concatenate()([features, encoding])
        self.network = keras.Model(inputs, {"encoding": encoding}, name="encoder")

    def _features(self, raw: Tensor, train: Cohort) -> Tensor:
        scale = static_layer(self.schema, static_terms(self.schema))
        scale.adapt(train.static)
        parts = [scale(raw)]
        columns = list(zip(train.static_names, train.static.T, strict=True))
        numbers = [
            at
            for at, (name, c) in enumerate(columns)
            if name not in train.categories and len(np.unique(c[~np.isnan(c)])) > 2
        ]
        if numbers and self.settings.bins:
            ramps = QuantileRamps(self.settings.bins, name="ramps")
            ramps.adapt(train.static[:, numbers])
            parts.append(ramps(ops.take(raw, numbers, axis=1)))
        if gappy := [at for at, (_, column) in enumerate(columns) if np.isnan(column).any()]:
            parts.append(ops.cast(ops.isnan(ops.take(raw, gappy, axis=1)), "float32"))
        return ops.concatenate(parts, axis=-1)

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        kernels = [head_weights, *(layer.kernel for layer in self.hidden)]
        return {
            # An expert's blind spot is told by a few features among many.
            "l1": keras.regularizers.L1(self.settings.l1)(head_weights),
            "l2": sum(map(keras.regularizers.L2(self.settings.l2), kernels)),
        }
