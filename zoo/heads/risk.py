"""The probability of a binary outcome."""

from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from clinzoo.concepts.sparse import Readout
from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.calibration import platt_scaling
from clinzoo.evaluation.metrics import risk_metrics
from clinzoo.heads.base import Arrays, Head, Tensors
from clinzoo.layers.tensor import Tensor


class Risk(Head):
    """Logistic regression on the encoding, trained with class weights and then calibrated."""

    served = ("risk",)

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        rate = float(train.label.mean())
        balanced = np.array([0.5 / (1 - rate), 0.5 / rate], np.float32)
        self.class_weights = balanced if self.settings.class_weights else np.ones(2, np.float32)
        self.classifier = keras.layers.Dense(1, name="logit")
        logit = ops.squeeze(self.classifier(encoding), axis=-1)
        return {"logit": logit, "risk": keras.layers.Activation("sigmoid", name="risk")(logit)}

    def targets(self, cohort: Cohort) -> Arrays:
        return {"label": cohort.label, "weight": self.class_weights[cohort.label.astype(int)]}

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        losses = ops.binary_crossentropy(targets["label"], outputs["logit"], from_logits=True)
        return {"cross_entropy": ops.mean(targets["weight"] * losses)}

    def monitors(self) -> list[tuple[keras.metrics.Metric, str, str]]:
        return [(keras.metrics.AUC(num_thresholds=500, name="auroc"), "label", "risk")]

    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        slope, intercept = platt_scaling(validation.label, outputs["logit"])
        weights, bias = self.readout
        self.readout = Readout(slope * weights, slope * bias + intercept)

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        return pd.DataFrame(
            {"label": pd.Series(cohort.label).astype("Int64"), "risk": outputs["risk"]}
        )

    def score(self, predictions: pd.DataFrame, cohort: Cohort) -> dict[str, Any]:
        risk = predictions["risk"].to_numpy()
        return risk_metrics(cohort.label, risk, cohort.patients, self.settings.seed)
