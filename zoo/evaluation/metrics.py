"""How well risks and class probabilities rank cases and match their outcomes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, brier_score_loss

from clinzoo.evaluation.calibration import calibration_slope

Array = NDArray[Any]

_RESAMPLES = 1000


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


def bootstrap_interval(
    statistic: Callable[[Array], float], patients: Array, seed: int
) -> list[float] | None:
    """Returns the 95 % percentile interval of a statistic, resampling whole patients.

    Args:
        statistic: A function of the resampled cases' positions; NaN where it is undefined.
        patients: Each case's patient.
        seed: Seeds the resampling.
    """
    names, patient_of = np.unique(patients, return_inverse=True)
    random = np.random.default_rng(seed)
    values = []
    for _ in range(_RESAMPLES):
        times = np.bincount(random.integers(len(names), size=len(names)), minlength=len(names))
        values.append(statistic(np.repeat(np.arange(len(patients)), times[patient_of])))
    return None if np.isnan(values).all() else np.nanpercentile(values, (2.5, 97.5)).tolist()


def auroc_with_interval(labels: Array, scores: Array, patients: Array, seed: int) -> dict[str, Any]:
    """Returns the counts, the AUROC and its interval; None without both classes."""
    counts = {"cases": len(labels), "positives": int(labels.sum())}
    if counts["positives"] in (0, len(labels)):
        return counts | {"auroc": None, "auroc_interval": None}
    # With the scores ranked once, a resample needs only counts.
    level_of = np.unique(scores, return_inverse=True)[1] * 2 + labels.astype(int)
    levels = level_of.max() // 2 + 1

    def of_rows(rows: Array) -> float:
        negatives, positives = np.bincount(level_of[rows], minlength=2 * levels).reshape(-1, 2).T
        pairs = negatives.sum() * positives.sum()
        return positives @ (negatives.cumsum() - negatives / 2) / pairs if pairs else np.nan

    return counts | {
        "auroc": float(auroc(labels, scores)),
        "auroc_interval": bootstrap_interval(of_rows, patients, seed),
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
