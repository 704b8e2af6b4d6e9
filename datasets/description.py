"""What a cohort holds, and what was left out of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.stays import measured_field

Values = NDArray[np.float32]


def flow_table(origin: Origin) -> pd.DataFrame:
    """Returns each rule of inclusion with the cases that it `removed` and those `left`."""
    left = np.array(list(origin.flow.values()), int)
    removed = -np.diff(left, prepend=left[:1])
    return pd.DataFrame({"rule": list(origin.flow), "removed": removed, "left": left})


def variable_table(cohort: Cohort) -> pd.DataFrame:
    """Returns each variable's `coverage` (the share of cases with a value), median and drops."""
    rows = []
    names = cohort.static_names if cohort.is_table else cohort.variables
    for at, name in enumerate(names):
        values = cohort.static[:, None, at] if cohort.is_table else cohort.series[..., at]
        known = ~np.isnan(values)
        rows.append(
            (
                name,
                cohort.units.get(name, ""),
                known.any(axis=1).mean(),
                float(f"{np.median(values[known]):.6g}")
                if known.any() and name not in cohort.categories
                else np.nan,
                cohort.origin.implausible.get(name, 0),
            )
        )
    return pd.DataFrame(rows, columns=["variable", "unit", "coverage", "median", "implausible"])


def coverage_of(cohort: Cohort) -> dict[str, dict[str, float]]:
    """Returns, under "series" and "static", the share of cases that have a value of each."""

    def shares(is_known: Any, names: Sequence[str]) -> dict[str, float]:
        return dict(zip(names, (is_known.sum(axis=0) / max(len(cohort), 1)).tolist(), strict=True))

    return {
        "series": shares(~np.isnan(cohort.series).all(axis=1), cohort.variables),
        "static": shares(~np.isnan(cohort.static), cohort.static_names),
    }


def measured_span(cohort: Cohort) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the hours at which each case's first step with data begins and its last ends.

    Both are NaN for a case without data.
    """
    has_data = ~np.isnan(cohort.series).all(axis=2)
    starts = np.where(has_data, np.arange(cohort.steps) * cohort.step_hours, np.nan)
    first = np.fmin.reduce(starts, axis=1, initial=np.nan)
    return first, np.fmax.reduce(starts, axis=1, initial=np.nan) + cohort.step_hours


def measured_values(cohort: Cohort) -> dict[str, dict[str, Values]]:
    """Returns, under "series" and "static", the known values of each numeric column."""

    def known(array: Values, names: Sequence[str]) -> dict[str, Values]:
        columns = ((n, array[..., i]) for i, n in enumerate(names) if n not in cohort.categories)
        return {n: c[~np.isnan(c)] for n, c in columns if not np.isnan(c).all()}

    series = getattr(cohort, measured_field(cohort))
    return {
        "series": known(series, cohort.variables),
        "static": known(cohort.static, cohort.static_names),
    }
