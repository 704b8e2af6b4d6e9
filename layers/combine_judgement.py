"""A model's probabilities and a clinician's judgement, weighed together."""

import keras
import numpy as np
from keras import ops

from clinzoo.layers.tensor import Shape, Tensor

# People say 0 and 1 for what is merely unlikely or likely.
LEAST_PROBABILITY = 0.02


@keras.saving.register_keras_serializable(package="clinzoo")
class CombineJudgement(keras.layers.Layer):
    """Adds a judgement to a model's logits, and leaves them as they are where there is none.

        combined = a · log softmax(logits) + b · log q + bias

    q is the judgement as a probability of each class, kept from 0.02 to 0.98. Of two classes, that
    makes logit(risk) = a · logit(model's risk) + b · logit(judgement) + c. At first a is 1 and b is
    0.5. The weight `trust` holds both.

    Call arguments:
        logits: `[batch, classes]`.
        judgement: `[batch]`, NaN where there is none. Of two classes it is the probability of the
            second, and of more the number of a class.

    Example:
        >>> logits, judgement = np.zeros((2, 2)), np.array([0.9, np.nan])
        >>> risks = ops.softmax(CombineJudgement()(logits, judgement))[:, 1]
        >>> [round(float(risk), 2) for risk in risks]
        [0.75, 0.5]
    """

    def build(self, logits_shape: Shape, judgement_shape: Shape) -> None:
        self.trust = self.add_weight(shape=(2,), initializer="ones", name="trust")
        self.trust.assign([1.0, 0.5])
        self.bias = self.add_weight(shape=logits_shape[-1:], initializer="zeros", name="bias")

    def call(self, logits: Tensor, judgement: Tensor) -> Tensor:
        is_missing = ops.isnan(judgement)
        theirs = log_judgement(ops.where(is_missing, 0.0, judgement), logits.shape[-1])
        combined = self.trust[0] * ops.log_softmax(logits) + self.trust[1] * theirs + self.bias
        return ops.where(is_missing[:, None], logits, combined)

    def compute_output_shape(self, logits_shape: Shape, judgement_shape: Shape) -> Shape:
        return logits_shape


def log_judgement(judgement: Tensor, classes: int) -> Tensor:
    """Returns log q, `[batch, classes]`."""
    # A probability of 0.3 lies 0.7 near to class 0 and 0.3 near to class 1. A class is all its own.
    numbers = ops.convert_to_tensor(np.arange(classes), judgement.dtype)
    nearness = 1 - ops.abs(judgement[:, None] - numbers)
    return ops.log(ops.clip(nearness, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
