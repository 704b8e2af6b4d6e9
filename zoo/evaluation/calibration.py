"""Making risks match observed rates, and measuring how well they do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logit
from sklearn.linear_model import LogisticRegression

# The prior's standard deviation on the log of the slope.
_SLOPE_PRIOR = 0.25


def platt_scaling(labels: NDArray[Any], logits: NDArray[Any]) -> tuple[float, float]:
    """Returns the slope and intercept that calibrate the logits.

    The slope is positive, so the ranking is kept, and has a prior near 1, so that a small
    validation split can neither flatten the risks nor drive them to 0 and 1.
    """
    center = float(np.mean(logits))
    centered = logits.astype(float) - center

    def loss(parameters: NDArray[np.float64]) -> float:
        log_slope, level = parameters
        scaled = np.exp(log_slope) * centered + level
        priors = (log_slope / _SLOPE_PRIOR) ** 2 + (level / 10) ** 2
        return float(np.sum(np.logaddexp(0, scaled) - labels * scaled) + priors / 2) / len(labels)

    log_slope, level = minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5), (-30, 30)]).x
    return float(np.exp(log_slope)), float(level - np.exp(log_slope) * center)


def temperature_scaling(targets: NDArray[Any], logits: NDArray[Any]) -> float:
    """Returns the factor that calibrates the logits, under the same prior.

    Both arrays are `[cases, classes]`. A target is one-hot, or a histogram.
    """

    def loss(log_slope: float) -> float:
        logs = log_softmax(np.exp(log_slope) * logits.astype(float), axis=1)
        return (log_slope / _SLOPE_PRIOR) ** 2 / 2 - np.sum(targets * logs)

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 5)).x))


def calibration_slope(labels: NDArray[Any], risk: NDArray[Any]) -> float:
    """Returns the slope of the outcome's logistic regression on the risk's logit; 1 is ideal."""
    logits = logit(np.clip(risk.astype(float), 1e-7, 1 - 1e-7))
    return float(LogisticRegression(C=1e6).fit(logits[:, None], labels).coef_[0, 0])
