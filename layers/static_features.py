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
        sides: For each feature, 1 or -1 to ask how far the value is above or below its threshold,
            in place of whether. That is the z-score of the value, held at the threshold on the
            other side, times the side.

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
        sides: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(columns) != len(codes):
            raise ValueError(f"Expected one code a column. Received: {columns} and {codes}")
        self.columns = tuple(columns)
        self.codes = tuple(codes)
        self.clip = clip
        self.thresholds = tuple(thresholds or [None] * len(columns))
        self.sides = tuple(sides or [0] * len(columns))
        if not len(self.thresholds) == len(self.sides) == len(columns):
            raise ValueError(
                f"Expected one threshold and one side a column. Received: {thresholds} and {sides}"
            )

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
        sides = np.array(self.sides)
        signs = ops.convert_to_tensor(np.where(sides < 0, -1, 1), self.compute_dtype)
        features = ops.where(
            ops.isnan(codes), signs * self.standardize(self._held(values)), matches
        )
        features = ops.where(ops.logical_or(ops.isnan(thresholds), sides != 0), features, above)
        return ops.where(ops.isnan(values), 0.0, features)

    def _held(self, values: Tensor) -> Tensor:
        """Moves a value on the other side of its threshold onto the threshold."""
        thresholds = ops.convert_to_tensor(np.array(self.thresholds, float), values.dtype)
        sides = ops.convert_to_tensor(np.array(self.sides, float), values.dtype)
        return ops.where(sides * (values - thresholds) < 0, thresholds, values)

    def adapt(self, static: ArrayLike) -> None:
        """Learns the numbers' centers and scales from training data."""
        if not self.built:
            self.build(np.shape(static))
        values = ops.convert_to_tensor(np.asarray(static, np.float32)[:, list(self.columns)])
        self.standardize.adapt(ops.convert_to_numpy(self._held(values)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], len(self.columns)

    def get_config(self) -> dict[str, Any]:
        config = {"columns": list(self.columns), "codes": list(self.codes), "clip": self.clip}
        config |= {"thresholds": list(self.thresholds), "sides": list(self.sides)}
        return {**super().get_config(), **config}
