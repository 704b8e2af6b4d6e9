"""The probability of a binary outcome."""

from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.calibration import platt_scaling
from clinzoo.evaluation.metrics import risk_metrics
from clinzoo.heads.base import Arrays, Head, Monitor, Tensors
from clinzoo.heads.classes import named
from clinzoo.layers.tensor import Tensor


class Risk(Head):
    """Logistic regression on the encoding, trained with class weights and then calibrated."""

    served = ("risk",)
    classifier: keras.layers.Dense

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        rate = float(train.label.mean())
        balanced = np.array([0.5 / (1 - rate), 0.5 / rate], np.float32)
        self.class_weights = balanced if self.settings.class_weights else np.ones(2, np.float32)
        self.classifier = keras.layers.Dense(1, name="logit")
        self.layers = [self.classifier]
        logit = ops.squeeze(self.classifier(encoding), axis=-1)
        return {"logit": logit, "risk": keras.layers.Activation("sigmoid", name="risk")(logit)}

    def targets(self, cohort: Cohort) -> Arrays:
        return {"label": cohort.label, "weight": self.class_weights[cohort.label.astype(int)]}

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        losses = ops.binary_crossentropy(targets["label"], outputs["logit"], from_logits=True)
        return {"cross_entropy": ops.mean(targets["weight"] * losses)}

    def monitors(self) -> list[Monitor]:
        return [Monitor(keras.metrics.AUC(num_thresholds=500, name="auroc"), "label", "risk")]

    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        slope, intercept = platt_scaling(validation.label, outputs["logit"])
        kernel, bias = self.classifier.get_weights()
        self.classifier.set_weights([slope * kernel, slope * bias + intercept])

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        return pd.DataFrame(
            {"label": named(cohort.label, cohort.class_names), "risk": outputs["risk"]}
        )

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        return risk_metrics(cohort.label, outputs["risk"], cohort.patients, self.settings.seed)
