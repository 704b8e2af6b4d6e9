"""A series with gaps to one that a recurrent layer can read."""

import keras
import numpy as np
from keras import ops

from clinzoo.layers.tensor import Shape, Tensor


@keras.saving.register_keras_serializable(package="clinzoo")
class CarryForward(keras.layers.Layer):
    """Fills each gap with the last value measured, or 0 before the first, and appends the mask.

    Shapes:
        `[batch, steps, variables]`, NaN where not measured, to `[batch, steps, 2 * variables]`.

    Example:
        >>> series = np.array([[[np.nan], [2.0], [np.nan]]])
        >>> ops.convert_to_numpy(CarryForward()(series)).tolist()
        [[[0.0, 0.0], [2.0, 1.0], [2.0, 0.0]]]
    """

    def call(self, series: Tensor) -> Tensor:
        filled = last_known(series)
        mask = ops.cast(ops.logical_not(ops.isnan(series)), series.dtype)
        return ops.concatenate([ops.where(ops.isnan(filled), 0.0, filled), mask], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:-1], 2 * (input_shape[-1] or 0)


def last_known(series: Tensor) -> Tensor:
    """Fills each gap along the second axis with the last value before it, if there is one."""
    # Each pass doubles how far a value has travelled, so log2(steps) passes fill every gap.
    for shift in 2 ** np.arange(int(series.shape[1] - 1).bit_length()):
        earlier = ops.concatenate([series[:, :shift], series[:, :-shift]], axis=1)
        series = ops.where(ops.isnan(series), earlier, series)
    return series
