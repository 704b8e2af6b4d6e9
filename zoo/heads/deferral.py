"""A prediction, and a gate that hands some cases to the expert."""

from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.deferral import (
    Decisions,
    coverage_curve,
    deferral_metrics,
    measurable_groups,
)
from clinzoo.evaluation.metrics import class_metrics
from clinzoo.evaluation.operating_points import Cases, choose_limits
from clinzoo.heads.base import Arrays, Head, Monitor, Tensors
from clinzoo.heads.classes import accuracy_monitor, class_columns, named
from clinzoo.heads.methods import METHODS, Batch, compare, confidence
from clinzoo.layers import DeferGate, OperatingPoint, disparate_impact
from clinzoo.layers.tensor import Tensor

# The fairness penalty needs decisions with a gradient. This makes them nearly hard.
_SHARPNESS = 4.0


class Defer(Head):
    """Learns from the expert's answers where to hand over. They are targets, never inputs."""

    served = ("risk", "probabilities", "defer", "defer_score")
    # The gate's logit above which a case is deferred, whatever room a budget leaves.
    least_limit = 0.0

    @property
    def cost(self) -> float:
        return self.settings.defer_cost or 0.0

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        settings, binary = self.settings, len(self.schema.class_names) == 2
        self.method = METHODS[str(settings.method)]
        self._learn_of(train)
        self.classifier = keras.layers.Dense(
            1 if binary else len(self.schema.class_names), name="logits"
        )
        logits = self.classifier(encoding)
        if binary:
            # One logit, so that concepts.csv describes it. Each class's sigmoid or the softmax of
            # both, whichever the method trains, is then the sigmoid of that logit.
            half = logits if settings.method == "one-vs-all" else logits / 2
            probabilities = ops.sigmoid(ops.concatenate([-logits, logits], axis=-1))
            logits = ops.concatenate([-half, half], axis=-1)
        elif settings.method == "one-vs-all":
            probabilities = ops.softmax(ops.log_sigmoid(logits))
        else:
            probabilities = ops.softmax(logits)
        self.layers = [self.classifier]
        gate, logit = self._gate(logits, probabilities, encoding)
        self.point = OperatingPoint(name="operating_point")
        score, defer = self.point(logit, probabilities)
        return {
            **({"risk": probabilities[:, 1]} if binary else {}),
            **{"logits": logits, "gate": gate, "defer_logit": logit},
            **{"probabilities": probabilities, "defer_score": score, "defer": defer},
        }

    def _learn_of(self, train: Cohort) -> None:
        """Keeps what `targets` needs of the training data."""
        self.groups = measurable_groups(train) if self.settings.fairness else []
        known, right = self._answers(train)
        # A wrong 0 or 1 has infinite cross-entropy, so an answer is only as sure as the expert is.
        self.expert_error = (np.sum(known & ~right) + 0.5) / (known.sum() + 1)

    def _gate(
        self, logits: Tensor, probabilities: Tensor, encoding: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gate's own logit, and the logit of deferring."""
        layer = DeferGate(estimator=self.settings.estimator, activation=None, name="gate")
        self.layers.append(layer)
        gate = (
            layer(probabilities, encoding)
            if self.settings.gate == "input"
            else layer(probabilities)
        )
        return gate, self.method.rule(logits, gate, self.cost)

    def _answers(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """Where the expert's answer is known, and where it is right."""
        answers = np.full(len(cohort), np.nan) if cohort.expert is None else cohort.expert
        return ~np.isnan(answers), answers == cohort.label

    def _expert_loss(self, right: np.ndarray) -> np.ndarray:
        wrong = self.expert_error / (len(self.schema.class_names) - 1)
        return -np.log(np.where(right, 1 - self.expert_error, wrong))

    def targets(self, cohort: Cohort) -> Arrays:
        known, right = self._answers(cohort)
        targets = {"known": known, "expert_right": right, "expert_loss": self._expert_loss(right)}
        if self.groups:
            group = next(iter(cohort.groups.values()))
            targets["membership"] = (group[:, None] == np.array(self.groups)) & known[:, None]
        return {"label": cohort.label.astype(np.int32)} | {
            k: v.astype(np.float32) for k, v in targets.items()
        }

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        labels, logits, right = targets["label"], outputs["logits"], targets["expert_right"]
        alpha = self.method.alpha if self.settings.alpha is None else self.settings.alpha
        batch = Batch(
            labels, logits, outputs["gate"], right, targets["expert_loss"], self.cost, alpha
        )
        # A case that the expert has not answered still teaches the classifier.
        alone = -ops.log(
            ops.take_along_axis(outputs["probabilities"], labels[:, None], axis=1)[:, 0] + 1e-12
        )
        parts = {
            "deferral": ops.mean(ops.where(targets["known"] > 0, self.method.loss(batch), alone))
        }
        if self.groups:
            defer = ops.sigmoid(_SHARPNESS * outputs["defer_logit"])
            own = ops.sigmoid(_SHARPNESS * (logits[:, 1] - logits[:, 0]))
            theirs = ops.cast(ops.equal(ops.cast(labels, right.dtype), right), right.dtype)
            impact = disparate_impact(
                labels, (1 - defer) * own + defer * theirs, targets["membership"]
            )
            parts["fairness"] = self.settings.fairness * impact
        return parts

    def monitors(self) -> list[Monitor]:
        rate = keras.metrics.MeanMetricWrapper(lambda _, defer: defer, name="deferral_rate")
        return [*accuracy_monitor(), Monitor(rate, "label", "defer")]

    def operate(self, validation: Arrays, calibration: Arrays, cohort: Cohort) -> dict[str, Any]:
        probabilities = calibration["probabilities"]
        cases = Cases(
            logit=calibration["defer_logit"],
            doubt=1 - probabilities.max(axis=1),
            wrong=probabilities.argmax(axis=1) != cohort.label,
            patients=cohort.patients,
        )
        doubts = 1 - validation["probabilities"].max(axis=1)
        gate, doubt, description = choose_limits(cases, doubts, self.least_limit, self.settings)
        self.point.set_limits(gate, doubt)
        return description

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        table, decisions = (
            class_columns(outputs["probabilities"], cohort),
            Decisions.of(outputs, cohort),
        )
        table.insert(2, "expert", named(decisions.expert, cohort.class_names))
        table.insert(3, "defer", decisions.defer.astype(int))
        table.insert(4, "defer_score", outputs["defer_score"])
        return table

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        seed = self.settings.seed
        alone = class_metrics(cohort.label, outputs["probabilities"], cohort.patients, seed)
        alone = {f"model_{k}" if k.startswith("accuracy") else k: v for k, v in alone.items()}
        return alone | deferral_metrics(Decisions.of(outputs, cohort), cohort, seed)

    def tables(self, outputs: Arrays, test: Cohort) -> dict[str, pd.DataFrame]:
        return {"coverage": coverage_curve(Decisions.of(outputs, test))}


class Reject(Defer):
    """Defers as if to an expert who is always right, at a fixed cost. Answers are only scored."""

    @property
    def cost(self) -> float:
        given = self.settings.defer_cost
        return self.method.reject_cost if given is None else given

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        # The default cost is arbitrary, so a budget or a guarantee takes its place.
        self.least_limit = -np.inf if self.settings.defer_cost is None else 0.0
        return super().build(encoding, train)

    def _gate(
        self, logits: Tensor, probabilities: Tensor, encoding: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.settings.method != "confidence":
            return super()._gate(logits, probabilities, encoding)
        # Nothing is left to learn about such an expert. This is Chow's rule (1970).
        return ops.zeros_like(logits[:, 0]) + 30, compare(1.0, confidence(logits), self.cost)

    def _answers(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(len(cohort), bool), np.ones(len(cohort), bool)

    def _expert_loss(self, right: np.ndarray) -> np.ndarray:
        return np.zeros(len(right))
