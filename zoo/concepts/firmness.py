"""How firmly each term is chosen: the share of random halves of the patients that choose it too.

This is stability selection (Meinshausen and Bühlmann 2010). It reads the labels: the teacher has
seen all patients, so its risks would make every half agree. A whole search for each half would take
too long. So each is a forward selection on the least-squares problem that approximates the loss
near the finished model, and all run at once.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from clinzoo.concepts.calculator import Features
from clinzoo.concepts.objective import LEAST_NEW, Expansion
from clinzoo.concepts.sparse import Floats
from clinzoo.datasets.cohort import Cohort

_RESAMPLES = 20
# A candidate of the same variable that correlates with a term by this much stands for it.
_ALIKE = 0.7


def firmness(
    chosen: Features,
    at: Expansion,
    candidates: Features,
    signs: Floats,
    train: Cohort,
    seed: int,
) -> Floats:
    """Returns the share for each of the `chosen` terms, which are those of the model `at`."""
    _, patient = np.unique(train.patients, return_inverse=True)
    is_first_half = np.tile(np.arange(patient.max() + 1) % 2 == 0, (_RESAMPLES, 1))
    draws = np.random.default_rng(seed).permuted(is_first_half, axis=1)
    positive, total = replace(at.objective, targets=train.label).masses
    risk = expit(at.logits)
    weights = total * risk * (1 - risk) + 1e-9
    response = at.logits + (positive - total * risk) / weights
    terms = len(chosen.table)
    picks = _forward(candidates.values, signs, draws[:, patient] * weights, response, terms)

    picked, places = np.unique(picks, return_inverse=True)
    others = candidates.take(picked)
    correlations = np.corrcoef(chosen.values.T, others.values.T)[:terms, terms:]
    is_own = chosen.table["variable"].to_numpy()[:, None] == others.table["variable"].to_numpy()
    is_alike = is_own & (np.abs(correlations) > _ALIKE)
    return is_alike[:, places].any(axis=2).mean(axis=1)


def _forward(
    features: Floats, signs: Floats, weights: Floats, response: Floats, terms: int
) -> NDArray[np.intp]:
    """Returns `[resamples, terms]`: what forward selection picks under each row of weights.

    Each pick is projected out of all features, as in a Cholesky factorisation of their Gram matrix.
    """
    weights, rows = weights.astype(np.float32), np.arange(len(weights))
    mass = weights.sum(axis=1, keepdims=True)
    centered = response - weights @ response[:, None] / mass
    products = (weights * centered).astype(np.float32) @ features
    blocks = np.array_split(np.arange(features.shape[1]), 1 + features.shape[1] // 128)
    squares = np.hstack([weights @ features[:, block] ** 2 for block in blocks])
    factors = [weights @ features / np.sqrt(mass)]  # The intercept is the first pick.
    left, picks = squares - factors[0] ** 2, []
    for _ in range(terms):
        is_open = (left > LEAST_NEW * squares) & (products * signs >= 0)
        best = np.where(is_open, products**2 / np.maximum(left, 1e-6), -1).argmax(axis=1)
        gram = (weights * features[:, best].T) @ features
        size = np.sqrt(np.maximum(left[rows, best, None], 1e-6))
        factor = (gram - sum(old[rows, best, None] * old for old in factors)) / size
        factor *= is_open[rows, best, None]
        products -= factor * products[rows, best, None] / size
        left -= factor**2
        factors.append(factor)
        picks.append(best)
    return np.transpose(picks)
