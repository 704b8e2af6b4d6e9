"""Features that make a model look better than it is: the label in disguise, or a record number."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from clinzoo.datasets.cohort import Cohort

# No single clinical measurement predicts an outcome this well.
_SUSPICIOUS_AUROC = 0.97
# With fewer cases of a class, a column may separate it by chance.
_FEWEST_OF_A_CLASS = 8
_ID_NAME = r"(?<![a-z])(id|mrn|nr|no|number|record|unnamed|index)(?![a-z])"


def leak_warnings(cohort: Cohort) -> list[str]:
    """Returns a message for each column that gives the label away or is a record number."""
    labelled = ~np.isnan(cohort.label)
    label = cohort.label[labelled]
    messages = []
    for name, values, is_static in _columns(cohort):
        is_category = is_static and name in cohort.categories
        cure = f"--ignore-columns {name!r}" if is_static else "--variables"
        auroc = _best_auroc(values[labelled], label, is_category)
        if auroc >= _SUSPICIOUS_AUROC:
            messages.append(
                f"{name!r} gives the label away: alone, it has an AUROC of {auroc:.3f}. If it is "
                f"not known at the moment of prediction, leave it out with {cure}."
            )
        if is_static and not is_category and _is_record_number(name, values, cohort.patients):
            messages.append(
                f"{name!r} looks like a record number, and is used as a feature. Name it with "
                f"--id-column or --patient-column, or leave it out with {cure}."
            )
    return messages


def _columns(cohort: Cohort) -> Iterator[tuple[str, NDArray[np.float64], bool]]:
    """Each static, and each variable's mean over the window, with whether it is a static."""
    for at, name in enumerate(cohort.static_names):
        yield name, cohort.static[:, at].astype(np.float64), True
    for at, name in enumerate(cohort.variables):
        values = cohort.series[..., at]
        counts = (~np.isnan(values)).sum(axis=1)
        yield name, np.nansum(values, axis=1) / np.where(counts, counts, np.nan), False


def _best_auroc(
    values: NDArray[np.float64], label: NDArray[np.float32], is_category: bool
) -> float:
    """The highest AUROC for any class, by the column's order or by its levels.

    A gap counts as a value, since a date of death leaks just by being there.
    """
    orders = [np.nan_to_num(values, nan=gap) for gap in (-np.inf, np.inf)]
    ranks = [] if is_category else [rankdata(order) for order in orders]
    level_of, levels = pd.factorize(values, use_na_sentinel=False)
    best = 0.5
    for target in (label == value for value in np.unique(label)):
        if min(target.sum(), (~target).sum()) < _FEWEST_OF_A_CLASS:
            continue
        for rank in ranks:
            auroc = _auroc(rank, target)
            best = max(best, auroc, 1 - auroc)
        if is_category or len(levels) <= 20:
            best = max(best, _auroc(rankdata(_share_among_others(level_of, target)), target))
    return best


def _share_among_others(
    level_of: NDArray[np.intp], target: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The target's share among the other cases of each case's level.

    A case is left out of its own share. Otherwise many rare levels would always look perfect.
    """
    others = np.bincount(level_of)[level_of] - 1
    hits = np.bincount(level_of, target)[level_of] - target
    return np.where(others, hits / np.maximum(others, 1), target.mean())


def _auroc(ranks: NDArray[np.float64], target: NDArray[np.bool_]) -> float:
    positives = int(target.sum())
    return float(ranks[target].mean() - (positives + 1) / 2) / (len(target) - positives)


def _is_record_number(name: str, values: NDArray[np.float64], patients: NDArray[np.str_]) -> bool:
    """Says whether whole numbers tell patients apart too well to be a measurement."""
    known = ~np.isnan(values)
    numbers, people = values[known], len(np.unique(patients[known]))
    if people < 20 or (numbers != np.round(numbers)).any():
        return False
    distinct = len(np.unique(numbers))
    words = re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()
    # A feature holds 7 digits, so longer numbers that differ at the end have become the same.
    if re.search(_ID_NAME, words) and (distinct >= 0.3 * people >= 20 or numbers.min() >= 2**24):
        return True
    is_run = distinct >= people and np.ptp(numbers) < 2 * distinct
    return bool(is_run or (distinct >= 0.95 * people and numbers.min() >= 10_000))
