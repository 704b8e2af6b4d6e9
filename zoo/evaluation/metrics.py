"""How well risks and class probabilities rank cases and match their outcomes."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, brier_score_loss

from clinzoo.evaluation.calibration import calibration_slope

Array = NDArray[Any]
# From the positions of some cases to a figure, or an array of them; NaN where it is undefined.
Statistic = Callable[[Array], Any]

_RESAMPLES = 1000

# The figures of metrics.json by which models are compared.
FIGURES = (
    *("auroc", "auprc", "brier", "calibration_slope", "log_loss", "accuracy", "system_accuracy"),
    *("model_accuracy", "expert_accuracy", "kept_accuracy", "deferral_rate", "disparate_impact"),
)
LOWER_IS_BETTER = ("brier", "log_loss", "deferral_rate", "disparate_impact")


def auroc(labels: Array, scores: Array) -> Array:
    """Returns the AUROC of each row of `scores [..., cases]`. A tie counts half.

    Selection scores thousands of rows, for which this is many times faster than scikit-learn.
    """
    rows = np.reshape(scores, (-1, len(labels)))
    positives, negatives = (np.sort(rows[:, labels == c], axis=1) for c in (1, 0))
    wins = [
        np.searchsorted(n, p, "left").sum() + np.searchsorted(n, p, "right").sum()
        for p, n in zip(positives, negatives, strict=True)
    ]
    return np.reshape(wins, np.shape(scores)[:-1]) / (2 * positives.shape[1] * negatives.shape[1])


def bootstrap_interval(statistic: Statistic, patients: Array, seed: int) -> list[Any] | None:
    """Returns the 95 % percentile interval of a statistic, resampling whole patients."""
    names, patient_of = np.unique(patients, return_inverse=True)
    random = np.random.default_rng(seed)
    values = []
    for _ in range(_RESAMPLES):
        times = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
        values.append(statistic(np.repeat(np.arange(len(patients)), times[patient_of])))
    if np.isnan(values).all():
        return None
    with warnings.catch_warnings(action="ignore"):  # a figure that is never defined stays NaN
        return np.nanpercentile(values, (2.5, 97.5), axis=0).tolist()


def counter(labels: Array, scores: Array) -> Callable[[Array], Array]:
    """Returns a function that counts some cases' negatives and positives at each rising score.

    With the scores ranked once, a resample needs no sorting.
    """
    levels, level_of = np.unique(scores, return_inverse=True)
    cell_of = labels.astype(int) * len(levels) + level_of
    return lambda rows: np.bincount(cell_of[rows], minlength=2 * len(levels)).reshape(2, -1)


def auroc_of_rows(labels: Array, scores: Array) -> Statistic:
    """Returns the AUROC as a statistic."""
    counts = counter(labels, scores)

    def of_rows(rows: Array) -> float:
        negatives, positives = counts(rows)
        pairs = negatives.sum() * positives.sum()
        return positives @ (negatives.cumsum() - negatives / 2) / pairs if pairs else np.nan

    return of_rows


def auroc_with_interval(labels: Array, scores: Array, patients: Array, seed: int) -> dict[str, Any]:
    """Returns the counts, the AUROC and its interval; None without both classes."""
    counts = {"cases": len(labels), "positives": int(labels.sum())}
    if counts["positives"] in (0, len(labels)):
        return counts | {"auroc": None, "auroc_interval": None}
    return counts | {
        "auroc": float(auroc(labels, scores)),
        "auroc_interval": bootstrap_interval(auroc_of_rows(labels, scores), patients, seed),
    }


def risk_metrics(
    labels: Array, risk: Array, patients: Array, seed: int, is_probability: bool = True
) -> dict[str, Any]:
    """Returns the counts, the discrimination, and of probabilities the calibration."""
    metrics = auroc_with_interval(labels, risk, patients, seed)
    both_classes = metrics["auroc"] is not None
    metrics["auprc"] = float(average_precision_score(labels, risk)) if both_classes else None
    if not is_probability:
        return metrics
    return metrics | {
        "accuracy": float(np.mean((risk > 0.5) == labels)),
        "brier": float(brier_score_loss(labels, risk, pos_label=1)),
        "mean_risk": float(risk.mean(dtype=float)),
        "calibration_slope": calibration_slope(labels, risk) if both_classes else None,
    }


def class_metrics(
    labels: Array, probabilities: Array, patients: Array, seed: int
) -> dict[str, Any]:
    """Returns the `risk_metrics` of two classes, and of more the accuracy and the log-loss."""
    if probabilities.shape[1] == 2:
        return risk_metrics(labels, probabilities[:, 1], patients, seed)
    right = probabilities.argmax(axis=1) == labels
    likelihood = probabilities[np.arange(len(labels)), labels.astype(int)].astype(float)
    return {
        "cases": len(labels),
        "accuracy": float(right.mean()),
        "accuracy_interval": bootstrap_interval(lambda rows: right[rows].mean(), patients, seed),
        "log_loss": float(-np.log(likelihood.clip(1e-12)).mean()),
    }
