"""A probability for each of several classes."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.calibration import temperature_scaling
from clinzoo.evaluation.metrics import class_metrics
from clinzoo.heads.base import Arrays, Head, Monitor, Tensors
from clinzoo.layers.deferral_losses import cross_entropy
from clinzoo.layers.tensor import Tensor


class Classes(Head):
    """Multinomial regression on the encoding, calibrated by one temperature."""

    served = ("probabilities",)
    classifier: keras.layers.Dense

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        self.classifier = keras.layers.Dense(len(self.schema.class_names), name="logits")
        self.layers = [self.classifier]
        logits = self.classifier(encoding)
        return {"logits": logits, "probabilities": ops.softmax(logits)}

    def targets(self, cohort: Cohort) -> Arrays:
        return {"label": cohort.label.astype(np.int32)}

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        return {"cross_entropy": ops.mean(cross_entropy(targets["label"], outputs["logits"]))}

    def monitors(self) -> list[Monitor]:
        return accuracy_monitor()

    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        targets = np.eye(len(self.schema.class_names))[validation.label.astype(int)]
        slope = temperature_scaling(targets, outputs["logits"])
        self.classifier.set_weights([slope * w for w in self.classifier.get_weights()])

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        return class_columns(outputs["probabilities"], cohort)

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        return class_metrics(
            cohort.label, outputs["probabilities"], cohort.patients, self.settings.seed
        )


def accuracy_monitor() -> list[Monitor]:
    """Follows the accuracy of the output "probabilities"."""
    return [
        Monitor(keras.metrics.SparseCategoricalAccuracy(name="accuracy"), "label", "probabilities")
    ]


def class_columns(probabilities: NDArray[Any], cohort: Cohort) -> pd.DataFrame:
    """Returns `label`, `prediction` and one probability a class, or of two classes the `risk`."""
    names = cohort.class_names
    columns = {
        "label": named(cohort.label, names),
        "prediction": named(probabilities.argmax(axis=1), names),
    }
    if len(names) == 2:
        return pd.DataFrame({**columns, "risk": probabilities[:, 1]})
    return pd.DataFrame(
        columns | {f"p_{name}": probabilities[:, at] for at, name in enumerate(names)}
    )


def named(numbers: NDArray[Any], names: Sequence[str]) -> "pd.Series[Any]":
    """Returns class numbers as the data spells them. Classes 0, 1, ... stay numbers."""
    series = pd.Series(numbers).astype("Int64")
    return (
        series
        if list(names) == list(map(str, range(len(names))))
        else series.map(dict(enumerate(names)))
    )
