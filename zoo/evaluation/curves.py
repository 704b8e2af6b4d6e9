"""What a score is worth at each threshold, with 95 % intervals that resample patients."""

from typing import Any

import numpy as np
import pandas as pd

from clinzoo.evaluation.metrics import Array, with_interval
from clinzoo.evaluation.tallies import numbered, ranking_tally, ratio, tally

_GRID = np.linspace(0, 1, 51)
_THRESHOLDS = np.arange(1, 100) / 100
_ROUND_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def ranking_curves(
    labels: Array, scores: Array, patients: Array, seed: int
) -> dict[str, pd.DataFrame]:
    """Returns "roc" and "precision_recall", on a fixed grid that shows no single case."""

    def curves(totals: Array) -> Array:
        false, true = np.cumsum(totals.reshape(2, -1)[:, ::-1], axis=1)
        if not (false[-1] and true[-1]):
            return np.full((2, len(_GRID)), np.nan)
        sensitivity = np.interp(_GRID, np.r_[0, false] / false[-1], np.r_[0, true] / true[-1])
        reached = np.searchsorted(true, np.maximum(_GRID * true[-1] - 1e-9, 1))
        return np.stack([sensitivity, true[reached] / (true + false)[reached]])

    found = with_interval(curves, [ranking_tally(labels, scores, patients)], seed)
    return {
        "roc": _table(found[:, 0], "sensitivity", false_positive_rate=_GRID),
        "precision_recall": _table(found[:, 1], "ppv", sensitivity=_GRID),
    }


def risk_curves(labels: Array, risk: Array, patients: Array, seed: int) -> dict[str, pd.DataFrame]:
    """Returns "calibration", "decision_curve", "thresholds" and "distribution".

    Net benefit is (true alerts - false alerts · t / (1 - t)) / cases, where risk ≥ t is an alert.
    """
    labels, risk = labels.astype(int), risk.astype(float)
    odds, percent = _THRESHOLDS / (1 - _THRESHOLDS), np.searchsorted(_THRESHOLDS, risk, "right")
    by_percent = tally(patients, labels * 100 + percent, 200)

    def figures(totals: Array) -> Array:
        false, true = _alerts(totals)
        benefit = (true - false * odds) / totals.sum()
        return np.stack([benefit, ratio(true, totals[100:].sum()), ratio(true, true + false)])

    benefit, sensitivity, ppv = with_interval(figures, [by_percent], seed).swapaxes(0, 1)
    (false, true), rate = _alerts(by_percent.sum(axis=1)), labels.mean()
    at_each = pd.DataFrame(
        {
            "threshold": _THRESHOLDS,
            "sensitivity": sensitivity[0],
            "specificity": 1 - false / (1 - labels).sum(),
            "ppv": ppv[0],
            "alerts_per_100": 100 * (true + false) / len(risk),
        }
    )
    for name, share, cases in (
        ("sensitivity", sensitivity, labels.sum()),
        ("ppv", ppv, true + false),
    ):
        at_each[f"{name}_low"], at_each[f"{name}_high"] = widened(share, cases)[1:]
    bins = [np.bincount(percent[labels == c] // 5, minlength=20) for c in (0, 1)]
    return {
        "calibration": calibration_table(labels, risk, patients, seed),
        "decision_curve": _table(
            benefit, "net_benefit", threshold=_THRESHOLDS, alert_all=rate - (1 - rate) * odds
        ),
        "thresholds": at_each[np.isin(_THRESHOLDS, _ROUND_THRESHOLDS) & (true + false > 0)],
        "distribution": pd.DataFrame(
            {"risk_from": np.arange(20) / 20, "negatives": bins[0], "positives": bins[1]}
        ),
    }


def widened(share: Array, cases: Any) -> Array:
    """Returns a share of `with_interval`, whose interval is widened to hold Wilson's.

    Three cases out of three give 100 % in every resample, and say little of other patients.
    """
    value, low, high = share
    doubt = ratio(1.96**2, cases)
    middle = (value + doubt / 2) / (1 + doubt)
    half = np.sqrt(doubt * value * (1 - value) + doubt**2 / 4) / (1 + doubt)
    ends = np.fmin(low, middle - half), np.fmax(high, middle + half)
    return np.clip([value, *ends], 0, 1)


def _alerts(by_percent: Array) -> Array:
    """The false and the true alerts at each threshold."""
    return np.cumsum(by_percent.reshape(2, 100)[:, ::-1], axis=1)[:, -2::-1]


def calibration_table(labels: Array, risk: Array, patients: Array, seed: int) -> pd.DataFrame:
    """Returns the predicted and the observed rate in each tenth of the risks."""
    tenth = numbered(np.searchsorted(np.quantile(risk, _GRID[5:-1:5]), risk))
    cases = np.bincount(tenth)
    tallies = [tally(patients, tenth, len(cases), weights) for weights in (labels, None)]
    observed = with_interval(ratio, tallies, seed)
    return _table(observed, "observed", cases=cases, predicted=np.bincount(tenth, risk) / cases)


def _table(curve: Array, name: str, **first: Array) -> pd.DataFrame:
    return pd.DataFrame(first | dict(zip((name, "low", "high"), curve, strict=True)))
