"""What the trainer needs of a head."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import NDArray

from clinzoo.concepts.sparse import Readout
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.layers.tensor import Tensor
from clinzoo.settings import Settings

Tensors = Mapping[str, Tensor]
Arrays = Mapping[str, NDArray[Any]]


class Monitor(NamedTuple):
    """A metric, with the names of its target, its output, and any target that weighs the cases."""

    metric: keras.metrics.Metric
    target: str
    output: str
    weight: str | None = None


class Head(ABC):
    """Turns an encoding into named outputs, and knows how to train, calibrate and score them.

    Attributes:
        served: The outputs that the saved model keeps, of those that `build` returns.
        layers: Its layers that have weights, once built.
        classifier: Its layer from the encoding to the label's logits, if it has one.
    """

    served: tuple[str, ...]
    layers: list[keras.layers.Layer]
    classifier: keras.layers.Dense | None = None

    def __init__(self, schema: Schema, settings: Settings) -> None:
        self.schema = schema
        self.settings = settings

    @abstractmethod
    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        """Makes new layers on the encoding, and returns their outputs."""

    @abstractmethod
    def targets(self, cohort: Cohort) -> Arrays:
        """Returns what `losses` and `monitors` compare the outputs with."""

    @abstractmethod
    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        """Returns its parts of the loss. Their sum on the validation data stops training."""

    @abstractmethod
    def monitors(self) -> list[Monitor]:
        """Returns new metrics to follow in training."""

    @abstractmethod
    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        """Returns its columns of predictions.csv."""

    @abstractmethod
    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        """Returns one split's entry of metrics.json."""

    @property
    def solves_itself(self) -> bool:
        """Whether it is fitted by `solve` on a finished encoder, and not by gradient."""
        return False

    def solve(self, encoding: NDArray[Any], train: Cohort) -> pd.DataFrame:
        """Fits its layers, and returns one row an iteration."""
        raise NotImplementedError

    def forerunner(self) -> "Head | None":
        """Returns a head under which the encoder is to be finished first, if it wants one."""
        return None

    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        """Adjusts its weights, given the final network's outputs for the validation data."""
        return

    def operate(self, validation: Arrays, calibration: Arrays, cohort: Cohort) -> dict[str, Any]:
        """Sets its operating point on the calibration split `cohort`, and describes it."""
        raise NotImplementedError

    def outcomes(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        """Returns the binary `label` and the `score` that its AUROC is about, if it has one."""
        return pd.DataFrame({"label": cohort.label, "score": outputs.get("risk")})

    def tables(self, outputs: Arrays, test: Cohort) -> dict[str, pd.DataFrame]:
        """Returns further tables about the test split, by file stem."""
        return {}

    def kernels(self) -> Tensor:
        """Returns its trainable weights but for biases, as one vector, for a penalty."""
        weights = [
            w for layer in self.layers for w in layer.trainable_weights if w.name == "kernel"
        ]
        return ops.concatenate([ops.zeros(1), *map(ops.ravel, weights)])

    def adopt(self, other: "Head") -> None:
        """Takes over another head's finished classifier, and keeps it as it is."""
        if self.classifier and other.classifier:
            self.classifier.set_weights(other.classifier.get_weights())
            self.classifier.trainable = False

    @property
    def readout(self) -> Readout | None:
        """The weights of a binary classifier."""
        if self.classifier is None:
            return None
        kernel, bias = self.classifier.get_weights()
        return Readout(kernel[:, 0].astype(float), float(bias[0]))

    @readout.setter
    def readout(self, readout: Readout) -> None:
        assert self.classifier
        self.classifier.set_weights([readout.weights[:, None], np.array([readout.bias])])
