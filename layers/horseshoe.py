"""A regularizer that shrinks small weights hard and large ones little."""

import keras
from keras import ops

from clinzoo.layers.tensor import Tensor

# The density has a pole at 0. This rounds it off, within a tenth of `scale`.
_SMOOTHING = 0.01


@keras.saving.register_keras_serializable(package="clinzoo")
class Horseshoe(keras.regularizers.Regularizer):
    """The horseshoe prior's negative log density, through its closed-form upper bound.

        p(w) = log(1 + 2 / ((w / scale)² + 0.01))
        penalty = strength · Σ (log p(0) - log p(w))

    Args:
        strength: The penalty's weight beside a mean loss; one over the number of cases gives
            the prior its Bayesian weight.
        scale: The size of weight below which shrinkage is strong.

    Example:
        >>> float(Horseshoe()(ops.zeros((3, 1))))
        0.0
    """

    def __init__(self, strength: float = 1e-3, scale: float = 0.1) -> None:
        if not (strength >= 0 and scale > 0):
            raise ValueError(f"Expected strength >= 0 and scale > 0. Received: {strength}, {scale}")
        self.strength = strength
        self.scale = scale

    def __call__(self, weights: Tensor) -> Tensor:
        def log_density(w: Tensor) -> Tensor:
            return ops.log(ops.log1p(2 / (ops.square(w / self.scale) + _SMOOTHING)))

        return self.strength * ops.sum(log_density(ops.zeros_like(weights)) - log_density(weights))

    def get_config(self) -> dict[str, float]:
        return {"strength": self.strength, "scale": self.scale}
