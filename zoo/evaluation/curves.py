"""What a score is worth at each threshold, with 95 % intervals that resample patients."""

import numpy as np
import pandas as pd

from clinzoo.evaluation.metrics import Array, Statistic, bootstrap_interval, counter

_GRID = np.linspace(0, 1, 51)
_ROUND_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def ranking_curves(
    labels: Array, scores: Array, patients: Array, seed: int
) -> dict[str, pd.DataFrame]:
    """Returns "roc" and "precision_recall", on a fixed grid that shows no single case."""
    counts = counter(labels, scores)

    def of_rows(rows: Array) -> Array:
        false, true = np.cumsum(counts(rows)[:, ::-1], axis=1)
        if not (false[-1] and true[-1]):
            return np.full((2, len(_GRID)), np.nan)
        sensitivity = np.interp(_GRID, np.r_[0, false] / false[-1], np.r_[0, true] / true[-1])
        reached = np.searchsorted(true, np.maximum(_GRID * true[-1] - 1e-9, 1))
        return np.stack([sensitivity, true[reached] / (true + false)[reached]])

    roc, precision = _with_interval(of_rows, patients, seed)
    return {
        "roc": _table(roc, "sensitivity", false_positive_rate=_GRID),
        "precision_recall": _table(precision, "ppv", sensitivity=_GRID),
    }


def risk_curves(labels: Array, risk: Array, patients: Array, seed: int) -> dict[str, pd.DataFrame]:
    """Returns "calibration", "decision_curve", "thresholds" and "distribution".

    Net benefit is (true alerts - false alerts · t / (1 - t)) / cases, where risk ≥ t is an alert.
    """
    labels, risk = labels.astype(int), risk.astype(float)
    thresholds = np.arange(1, 100) / 100
    odds, percent = thresholds / (1 - thresholds), np.searchsorted(thresholds, risk, "right")
    tenth = np.unique(np.searchsorted(np.quantile(risk, _GRID[5:-1:5]), risk), return_inverse=True)[
        1
    ]

    def alerts(rows: Array) -> Array:
        by_percent = np.bincount(labels[rows] * 100 + percent[rows], minlength=200).reshape(2, 100)
        return np.cumsum(by_percent[:, ::-1], axis=1)[:, -2::-1]

    def of_rows(rows: Array) -> Array:
        false, true = alerts(rows)
        cases, events = (np.bincount(tenth[rows], w, tenth.max() + 1) for w in (None, labels[rows]))
        return np.r_[(true - false * odds) / len(rows), events / np.where(cases, cases, np.nan)][
            None
        ]

    benefit, observed = np.split(
        _with_interval(of_rows, patients, seed)[0], [len(thresholds)], axis=1
    )
    (false, true), rate, cases = alerts(np.arange(len(risk))), labels.mean(), np.bincount(tenth)
    at_each = pd.DataFrame(
        {
            "threshold": thresholds,
            "sensitivity": true / labels.sum(),
            "specificity": 1 - false / (1 - labels).sum(),
            "ppv": true / np.maximum(true + false, 1),
            "alerts_per_100": 100 * (true + false) / len(risk),
        }
    )
    bins = [np.bincount(percent[labels == c] // 5, minlength=20) for c in (0, 1)]
    return {
        "calibration": _table(
            observed, "observed", cases=cases, predicted=np.bincount(tenth, risk) / cases
        ),
        "decision_curve": _table(
            benefit, "net_benefit", threshold=thresholds, alert_all=rate - (1 - rate) * odds
        ),
        "thresholds": at_each[np.isin(thresholds, _ROUND_THRESHOLDS) & (true + false > 0)],
        "distribution": pd.DataFrame(
            {"risk_from": np.arange(20) / 20, "negatives": bins[0], "positives": bins[1]}
        ),
    }


def _with_interval(of_rows: Statistic, patients: Array, seed: int) -> Array:
    """`[curves, 3, points]`: the value, the low end and the high end."""
    ends = bootstrap_interval(of_rows, patients, seed)
    return np.stack([of_rows(np.arange(len(patients))), *np.array(ends)], axis=1)


def _table(curve: Array, name: str, **first: Array) -> pd.DataFrame:
    return pd.DataFrame(first | dict(zip((name, "low", "high"), curve, strict=True)))
