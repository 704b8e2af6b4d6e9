"""The summaries themselves as the encoding. Under a risk head, this is logistic regression."""

import keras

from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.datasets.schema import Schema
from clinzoo.encoders.base import Encoder
from clinzoo.encoders.searched import SearchedTerms
from clinzoo.encoders.windowed import Windowed
from clinzoo.layers import Horseshoe
from clinzoo.layers.tensor import Tensor
from clinzoo.settings import Settings

# Each penalty, with its default strength.
_PENALTIES = {
    "ridge": (keras.regularizers.L2, 3e-2),
    "lasso": (keras.regularizers.L1, 1e-2),
    "horseshoe": (Horseshoe, 1e-3),
}


def summaries(schema: Schema, settings: Settings) -> Encoder:
    """Returns the encoder of the settings' recipe."""
    return (SearchedTerms if settings.recipe == "search" else Summaries)(schema, settings)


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
