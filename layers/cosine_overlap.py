"""A regularizer that pushes a kernel's columns apart."""

import keras
import numpy as np
from keras import ops

from clinzoo.layers.tensor import Tensor


def cosines(kernel: Tensor) -> Tensor:
    """Returns the cosine between each pair of columns. A column of zeros has 0 with every other."""
    directions = kernel * ops.rsqrt(ops.sum(ops.square(kernel), axis=0) + 1e-12)
    return ops.matmul(ops.transpose(directions), directions)


@keras.saving.register_keras_serializable(package="clinzoo")
class CosineOverlap(keras.regularizers.Regularizer):
    """strength · Σ |cos(column j, column k)| over all ordered pairs j ≠ k.

    Example:
        >>> round(float(CosineOverlap(1.0)(np.array([[3.0, 1.0], [4.0, 0.0]]))), 3)
        1.2
    """

    def __init__(self, strength: float = 1e-2) -> None:
        if not strength >= 0:
            raise ValueError(f"`strength` must not be negative. Received: {strength}")
        self.strength = strength

    def __call__(self, kernel: Tensor) -> Tensor:
        overlap = ops.abs(cosines(kernel))
        return self.strength * ops.sum(ops.where(np.eye(kernel.shape[1], dtype=bool), 0.0, overlap))

    def get_config(self) -> dict[str, float]:
        return {"strength": self.strength}
