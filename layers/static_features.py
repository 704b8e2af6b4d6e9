"""Numbers and category codes to features."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from clinzoo.layers.standardize import Standardize
from clinzoo.layers.tensor import Shape, Tensor


@keras.saving.register_keras_serializable(package="clinzoo")
class StaticFeatures(keras.layers.Layer):
    """Gives a number's z-score, or 1 or 0 for "is this category" or "is above". Missing gives 0.

    Args:
        columns: For each feature, the input column that it reads.
        codes: For each feature, the category code that it looks for, or None for a number.
        clip: The largest z-score.
        thresholds: For each feature, the number that it asks a value to be above, or None.

    Shapes:
        `[batch, statics]`, NaN where unknown, to `[batch, features]`.

    Example:
        >>> layer = StaticFeatures(columns=[0, 1, 1], codes=[None, 1, 2])
        >>> ops.convert_to_numpy(layer(np.array([[np.nan, 2.0]]))).tolist()
        [[0.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        columns: Sequence[int],
        codes: Sequence[int | None],
        clip: float = 4.0,
        thresholds: Sequence[float | None] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(columns) != len(codes):
            raise ValueError(f"Expected one code a column. Received: {columns} and {codes}")
        self.columns = tuple(columns)
        self.codes = tuple(codes)
        self.clip = clip
        self.thresholds = tuple(thresholds or [None] * len(columns))
        if len(self.thresholds) != len(columns):
            raise ValueError(f"Expected one threshold a column. Received: {thresholds}")

    def build(self, input_shape: Shape) -> None:
        if any(column not in range(input_shape[-1] or 0) for column in self.columns):
            raise ValueError(f"The input has {input_shape[-1]} columns. Received: {self.columns}")
        self.standardize = Standardize(self.clip, log_skewed=True, dtype=self.dtype_policy)
        self.standardize.build((None, len(self.columns)))

    def call(self, static: Tensor) -> Tensor:
        if not self.columns:
            return static[:, :0]
        values = ops.take(static, np.array(self.columns), axis=1)
        codes, thresholds = (
            ops.convert_to_tensor(np.array(numbers, dtype=float), self.compute_dtype)
            for numbers in (self.codes, self.thresholds)
        )
        above = ops.cast(values > thresholds, self.compute_dtype)
        matches = ops.cast(ops.equal(values, codes), self.compute_dtype)
        features = ops.where(ops.isnan(codes), self.standardize(values), matches)
        features = ops.where(ops.isnan(thresholds), features, above)
        return ops.where(ops.isnan(values), 0.0, features)

    def adapt(self, static: ArrayLike) -> None:
        """Learns the numbers' centers and scales from training data."""
        if not self.built:
            self.build(np.shape(static))
        self.standardize.adapt(np.asarray(static)[:, list(self.columns)])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], len(self.columns)

    def get_config(self) -> dict[str, Any]:
        config = {"columns": list(self.columns), "codes": list(self.codes), "clip": self.clip}
        return {**super().get_config(), **config, "thresholds": list(self.thresholds)}
