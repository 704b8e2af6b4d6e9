"""Thresholds that keep a workload budget, or guarantee the error on the cases kept."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from clinzoo.datasets.errors import InputError
from clinzoo.settings import Settings

Array = NDArray[Any]

_CANDIDATES = 20


class Cases(NamedTuple):
    """The calibration split: the logit of deferring, the model's doubt, and its mistakes."""

    logit: Array
    doubt: Array
    wrong: Array
    patients: Array


def budget_limit(logits: Array, budget: float) -> float:
    """Returns a limit that a new case's logit exceeds with a probability of at most `budget`."""
    above = int(budget * (len(logits) + 1) + 1e-9) - 1
    if above < 0:
        return np.inf
    falling = np.sort(logits)[::-1]
    # The margin keeps rounding from lifting a block of tied cases over the limit.
    return float(falling[above]) + 1e-4 if above < len(logits) else -np.inf


def guaranteed_limit(
    doubt: Array, wrong: Array, candidates: Array, max_error: float, risk: float
) -> float | None:
    """Returns the largest limit on the doubt under which the error is provably low, or None.

    This is Learn then Test (Angelopoulos et al. 2021): an exact binomial test for each candidate,
    in rising order. Each gets an equal part of `risk`, and one that passes hands its level on to
    the next, so the chance that any wrong one passes is at most `risk`.

    Args:
        doubt: Of independent cases that played no part in fitting.
        wrong: Whether the model got each wrong.
        candidates: The limits to try, chosen without these cases.
        max_error: The error that the kept cases must not exceed.
        risk: The chance that the guarantee fails.
    """
    best, level = None, 0.0
    for limit in np.sort(candidates):
        kept = doubt <= limit
        level += risk / len(candidates)
        if kept.any() and binom.cdf(wrong[kept].sum(), kept.sum(), max_error) <= level:
            best = float(limit)
        else:
            level = 0.0
    return best


def choose_limits(
    cases: Cases, other_doubts: Array, least_limit: float, settings: Settings
) -> tuple[float, float, dict[str, Any]]:
    """Returns the limits of an `OperatingPoint`, and what they promise.

    Args:
        cases: The calibration split.
        other_doubts: The model's doubt on other cases, from which candidates are taken.
        least_limit: The gate's limit without a budget; -inf if it has none of its own.
        settings: The budget, the largest error and the confidence.
    """
    promise: dict[str, Any] = {"calibration_cases": len(cases.logit), "budget": settings.budget}
    if settings.max_error is None:
        assert settings.budget is not None
        return max(least_limit, budget_limit(cases.logit, settings.budget)), np.inf, promise

    promise |= {"max_error": settings.max_error, "confidence": settings.confidence}
    # A patient's cases are not independent, so one of each is drawn.
    shuffled = np.random.default_rng(settings.seed).permutation(len(cases.patients))
    one_each = shuffled[np.unique(cases.patients[shuffled], return_index=True)[1]]
    logit, doubt, wrong = (array[one_each] for array in cases[:3])
    candidates = np.quantile(other_doubts, np.linspace(0, 1, _CANDIDATES + 1)[1:]) + 1e-6
    candidates[-1] = 1.0
    # If the gate's own deferrals leave the guarantee no room, the second try does without them.
    gates = [least_limit, np.inf] if np.isfinite(least_limit) else [np.inf]
    needed = []
    for gate in gates:
        kept, risk = logit <= gate, (1 - settings.confidence) / len(gates)
        limit = guaranteed_limit(doubt[kept], wrong[kept], candidates, settings.max_error, risk)
        if limit is not None:
            needed.append(float(np.mean((cases.logit > gate) | (cases.doubt > limit))))
            if settings.budget is None or needed[-1] <= settings.budget:
                return gate, limit, promise
    wanted = f"an error of at most {settings.max_error:g} with confidence {settings.confidence:g}"
    if needed:
        raise InputError(
            f"No threshold can guarantee {wanted} within --budget {settings.budget:g}: it takes "
            f"deferring {min(needed):.0%} of the cases. Raise --budget or --max-error."
        )
    surest = wrong[np.argsort(doubt)[: max(len(wrong) // 5, 1)]]
    raise InputError(
        f"No threshold can guarantee {wanted}. Of {len(wrong):,} calibration patients, the model "
        f"gets {surest.sum():,} of the {len(surest):,} that it is surest of wrong. Raise "
        "--max-error, lower --confidence, or calibrate on more cases with --calibration-share."
    )
