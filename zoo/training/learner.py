"""A network with its losses, as a model that `fit` can train."""

from typing import Any

import keras
from keras import ops

from clinzoo.encoders.base import Encoder
from clinzoo.heads.base import Head, Tensors
from clinzoo.layers.tensor import Tensor


class Learner(keras.Model):
    """Minimises the head's losses plus the encoder's penalties, and logs each part.

    "data_loss" is the sum of the head's parts alone.
    """

    def __init__(self, network: keras.Model, encoder: Encoder, head: Head, example: Any) -> None:
        """`example` is a batch of (inputs, targets), which shows what parts the loss has."""
        super().__init__(name="learner")
        self.network, self._encoder, self._head = network, encoder, head
        inputs, targets = example
        parts = self._parts(targets, network(inputs))
        self.trackers = {name: keras.metrics.Mean(name=name) for name in parts}
        self.monitors = head.monitors()
        self.built = True

    def call(self, inputs: Tensors, training: bool = False) -> Tensors:
        return self.network(inputs, training=training)

    def compute_loss(
        self, x: Any, y: Tensors, y_pred: Tensors, sample_weight: None = None, training: bool = True
    ) -> Tensor:
        parts = self._parts(y, y_pred)
        cases = ops.shape(next(iter(y.values())))[0]
        for name, value in parts.items():
            self.trackers[name].update_state(value, sample_weight=cases)
        return sum(value for name, value in parts.items() if name != "data_loss")

    def compute_metrics(
        self, x: Any, y: Tensors, y_pred: Tensors, sample_weight: None = None
    ) -> dict[str, Tensor]:
        for metric, target, output, weight in self.monitors:
            metric.update_state(y[target], y_pred[output], weight and y[weight])
        return self.get_metrics_result()

    def _parts(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        losses = self._head.losses(targets, outputs)
        penalties = self._encoder.penalties(self._head.kernels())
        return {"data_loss": sum(losses.values()), **losses, **penalties}
