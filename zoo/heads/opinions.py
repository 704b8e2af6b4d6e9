"""A score of how much raters will disagree on a case (Raghu et al. 2019)."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.votes import grade_values, shares_of
from clinzoo.evaluation.calibration import platt_scaling, temperature_scaling
from clinzoo.evaluation.opinions import caught_curve, disagreed, measured, opinion_metrics
from clinzoo.heads.base import Arrays, Head, Monitor, Tensors
from clinzoo.heads.classes import accuracy_monitor
from clinzoo.layers import GradeUncertainty
from clinzoo.layers.tensor import Tensor

_HIDDEN_UNITS = 64
_REGRESSION_WEIGHT = 0.25


class SecondOpinion(Head):
    """What both methods share. The variant's letters are P for prelogits, R and C."""

    is_probability: bool

    def has(self, letter: str) -> bool:
        return letter in self.settings.variant

    def forerunner(self) -> Head | None:
        return Uvc(self.schema, replace(self.settings, variant="e2e")) if self.has("p") else None

    def _features(self, encoding: Tensor) -> Tensor:
        """Frozen prelogits were made for another task, so they get a hidden layer."""
        self.layers = []
        if not self.has("p"):
            return encoding
        return ops.concatenate(
            [encoding, self._dense(_HIDDEN_UNITS, "hidden", "relu")(encoding)], 1
        )

    def _dense(self, units: int, name: str, activation: str | None = None) -> keras.layers.Dense:
        self.layers.append(keras.layers.Dense(units, activation, name=f"opinion_{name}"))
        return self.layers[-1]

    def _disagreed(self, cohort: Cohort) -> NDArray[Any]:
        return disagreed(cohort, self.settings.measure, self.settings.uncertainty_threshold)

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        score = pd.Series(outputs["uncertainty"])
        return pd.DataFrame(
            {
                "disagreed": pd.Series(self._disagreed(cohort)).astype("Int64"),
                "uncertainty": score,
                "rank": score.rank(method="first", ascending=False).astype(int),
            }
        )

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        return opinion_metrics(outputs["uncertainty"], cohort, self.settings, self.is_probability)

    def outcomes(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        columns = {"label": self._disagreed(cohort), "score": outputs["uncertainty"]}
        return pd.DataFrame(columns).dropna()

    def tables(self, outputs: Arrays, test: Cohort) -> dict[str, pd.DataFrame]:
        return {"caught": caught_curve(self._disagreed(test), outputs["uncertainty"])}


class Dup(SecondOpinion):
    """Direct uncertainty prediction: the probability that the raters disagree."""

    served = ("uncertainty",)
    is_probability = True

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        raw = measured(train, self.settings.measure)
        self.center, self.scale = np.nanmean(raw), np.nanstd(raw)
        features = self._features(encoding)
        self.last = self._dense(1, "logit")
        logit = self.last(features)[:, 0]
        outputs = {"logit": logit, "uncertainty": ops.sigmoid(logit)}
        return outputs | ({"raw": self._dense(1, "raw")(features)[:, 0]} if self.has("r") else {})

    def targets(self, cohort: Cohort) -> Arrays:
        target = self._disagreed(cohort)
        raw = (measured(cohort, self.settings.measure) - self.center) / self.scale
        targets = {"disagreed": target, "raw": raw, "weight": ~np.isnan(target)}
        return {name: np.nan_to_num(of).astype(np.float32) for name, of in targets.items()}

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        logit, weight = outputs["logit"], targets["weight"]
        parts = {"cross_entropy": ops.softplus(logit) - targets["disagreed"] * logit}
        if self.has("r"):
            parts["regression"] = _REGRESSION_WEIGHT * ops.square(outputs["raw"] - targets["raw"])
        cases = ops.maximum(ops.sum(weight), 1)
        return {name: ops.sum(weight * losses) / cases for name, losses in parts.items()}

    def monitors(self) -> list[Monitor]:
        auroc = keras.metrics.AUC(num_thresholds=500, name="auroc")
        return [Monitor(auroc, "disagreed", "uncertainty", "weight")]

    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        target = self._disagreed(validation)
        if self.has("c") and (rated := ~np.isnan(target)).any():
            slope, intercept = platt_scaling(target[rated], outputs["logit"][rated])
            kernel, bias = self.last.get_weights()
            self.last.set_weights([slope * kernel, slope * bias + intercept])


class Uvc(SecondOpinion):
    """Uncertainty via classification: the measure of a predicted histogram of grades."""

    served = ("uncertainty", "probabilities")
    is_probability = False

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        features = self._features(encoding)
        self.last = self._dense(len(self.schema.class_names), "grades")
        logits = self.last(features)
        probabilities = ops.softmax(logits)
        measure = GradeUncertainty(
            self.settings.measure, grade_values(self.schema.class_names).tolist()
        )
        return {
            "logits": logits,
            "probabilities": probabilities,
            "uncertainty": measure(probabilities),
        }

    def targets(self, cohort: Cohort) -> Arrays:
        assert cohort.votes is not None
        histogram = shares_of(cohort.votes).astype(np.float32)
        return {"label": cohort.label.astype(np.int32), "histogram": histogram}

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        losses = -ops.sum(targets["histogram"] * ops.log_softmax(outputs["logits"]), axis=-1)
        return {"cross_entropy": ops.mean(losses)}

    def monitors(self) -> list[Monitor]:
        return accuracy_monitor()

    def calibrate(self, outputs: Arrays, validation: Cohort) -> None:
        if self.has("c"):
            slope = temperature_scaling(self.targets(validation)["histogram"], outputs["logits"])
            self.last.set_weights([slope * weights for weights in self.last.get_weights()])

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        """Adds `bias`: the mean score, less an unbiased estimate of the raters' own uncertainty."""
        assert cohort.votes is not None
        raters, bias = cohort.votes.sum(axis=1), None
        if self.settings.measure != "entropy" and (raters > 1).any():
            # The histogram of n raters understates both measures by the factor (n - 1) / n.
            theirs = measured(cohort, self.settings.measure) * raters / np.maximum(raters - 1, 1)
            bias = float(np.nanmean(outputs["uncertainty"] - theirs))
        return super().score(outputs, cohort) | {"bias": bias}
