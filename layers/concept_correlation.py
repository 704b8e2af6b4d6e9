"""A regularizer that keeps concepts from rising and falling together."""

import keras
import numpy as np
from keras import ops

from clinzoo.layers.cosine_overlap import cosines
from clinzoo.layers.tensor import Tensor


@keras.saving.register_keras_serializable(package="clinzoo")
class ConceptCorrelation(keras.regularizers.Regularizer):
    """cases · Σ max(|correlation of columns j and k| - limit, 0)² over all pairs j < k.

    Give it to a `ConceptBottleneck` as its `activity_regularizer`, which Keras divides by the
    cases of the batch. Concepts with different weights can still say the same of every patient,
    and `CosineOverlap` does not see that.

    Example:
        >>> together = np.float32([[0, 0], [1, 1]])
        >>> round(float(ConceptCorrelation(limit=0.5)(together)), 3)
        0.5
    """

    def __init__(self, limit: float = 0.33) -> None:
        if not 0 <= limit <= 1:
            raise ValueError(f"`limit` must be from 0 to 1. Received: {limit}")
        self.limit = limit

    def __call__(self, concepts: Tensor) -> Tensor:
        correlations = cosines(concepts - ops.mean(concepts, axis=0))
        is_pair = np.triu(np.ones((concepts.shape[1],) * 2, bool), 1)
        excess = ops.where(is_pair, ops.relu(ops.abs(correlations) - self.limit), 0.0)
        return ops.cast(ops.shape(concepts)[0], excess.dtype) * ops.sum(ops.square(excess))

    def get_config(self) -> dict[str, float]:
        return {"limit": self.limit}
