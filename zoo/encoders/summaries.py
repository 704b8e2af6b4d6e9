"""The summaries themselves as the encoding. Under a risk head, this is logistic regression."""

import keras

from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.encoders.windowed import Windowed
from clinzoo.layers import Horseshoe
from clinzoo.layers.tensor import Tensor

# Each penalty, with its default strength.
_PENALTIES = {
    "ridge": (keras.regularizers.L2, 3e-2),
    "lasso": (keras.regularizers.L1, 1e-2),
    "horseshoe": (Horseshoe, 1e-3),
}


class Summaries(Windowed):
    """Has no weights of its own on the summaries, so its penalty falls on the head's."""

    def encode(self, features: Tensor) -> dict[str, Tensor]:
        return {"encoding": features}

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        regularizer, strength = _PENALTIES[self.settings.penalty]
        penalty = regularizer(strength * self.settings.penalty_strength)
        return {self.settings.penalty: penalty(head_weights)}

    def dense_model(self, readout: Readout) -> TermModel:
        return TermModel.linear(readout)
