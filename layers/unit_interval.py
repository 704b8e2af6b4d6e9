"""A constraint that keeps weights from 0 to 1."""

import keras
from keras import ops

from clinzoo.layers.tensor import Tensor


class UnitInterval(keras.constraints.Constraint):
    """Clips after each update. Unlike a sigmoid, this lets a weight reach an end and leave it."""

    def __call__(self, weights: Tensor) -> Tensor:
        return ops.clip(weights, 0.0, 1.0)
