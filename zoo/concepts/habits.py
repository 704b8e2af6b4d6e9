"""Holding the terms about measuring to a share of a model's weight.

Their weights get a price, which is an L1 penalty. It shrinks the strongest and drops the others.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clinzoo.concepts.objective import Expansion, Objective

# The price lies between these, times the number of cases.
_PRICES = (1e-3, 1.0)
_HALVINGS = 7
_RAISE = 1.15


def habit_share(at: Expansion, is_habit: NDArray[np.bool_]) -> float:
    """Returns the share of Σ |weight · concept weight| that some features hold."""
    sizes = np.abs(at.model.kernel * at.model.readout.weights).sum(axis=1)
    return float(sizes @ is_habit / sizes.sum())


def priced(at: Expansion, is_habit: NDArray[np.bool_], most: float) -> tuple[float, Expansion]:
    """Returns the lowest price that keeps those features to a share, and the refit under it."""

    def refitted(objective: Objective, price: float) -> Expansion:
        return replace(objective, prices=price * is_habit).refit(at.model)

    # The penalty on correlation slows a refit down, and hardly changes the share.
    quick = replace(at.objective, max_correlation=1.0)
    if habit_share(free := refitted(at.objective, 0), is_habit) <= most:
        return 0.0, free
    low, high = np.multiply(_PRICES, len(at.logits))
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        is_within = habit_share(refitted(quick, middle), is_habit) <= most
        low, high = (low, middle) if is_within else (middle, high)
    for price in high * _RAISE ** np.arange(_HALVINGS):
        if habit_share(within := refitted(at.objective, price), is_habit) <= most:
            break
    return float(price), within
