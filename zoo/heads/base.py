"""What the trainer needs of a head."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.sparse import Readout
from clinzoo.datasets.cohort import Cohort
from clinzoo.layers.tensor import Tensor
from clinzoo.settings import Settings

Tensors = Mapping[str, Tensor]
Arrays = Mapping[str, NDArray[Any]]


class Head(ABC):
    """Turns an encoding into named outputs, and knows how to train, calibrate and score them.

    Attributes:
        served: The outputs that the saved model keeps.
        classifier: The layer from the encoding to the label's logit.
    """

    served: tuple[str, ...]
    classifier: keras.layers.Dense

    def __init__(self, settings: Settings) -> None:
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
    def monitors(self) -> list[tuple[keras.metrics.Metric, str, str]]:
        """Returns new metrics to follow in training, each with its target's and output's name."""

    @abstractmethod
    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        """Adjusts its weights, given the final network's outputs for the validation data."""

    @abstractmethod
    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        """Returns its columns of predictions.csv."""

    @abstractmethod
    def score(self, predictions: pd.DataFrame, cohort: Cohort) -> dict[str, Any]:
        """Returns one split's entry of metrics.json."""

    @property
    def readout(self) -> Readout:
        """The classifier's weights."""
        kernel, bias = self.classifier.get_weights()
        return Readout(kernel[:, 0].astype(float), float(bias[0]))

    @readout.setter
    def readout(self, readout: Readout) -> None:
        self.classifier.set_weights([readout.weights[:, None], np.array([readout.bias])])
