"""A finished encoder, for a second head to be fitted on."""

import keras

from clinzoo.datasets.cohort import Cohort
from clinzoo.encoders.base import Encoder
from clinzoo.layers.tensor import Tensor

_L2 = 1e-4


class Frozen(Encoder):
    """Has another encoder's network, and changes nothing in it."""

    def __init__(self, finished: Encoder) -> None:
        super().__init__(finished.schema, finished.settings)
        self.network = finished.network

    def build(self, train: Cohort) -> None:
        self.network.trainable = False
        self.fixed = self.network.output["encoding"]

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        return {"l2": keras.regularizers.L2(_L2)(head_weights)}
