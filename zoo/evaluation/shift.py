"""What a cohort is like, in figures that hold no patient's data, and how two cohorts differ."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.metrics import Array

_KEYS = ["kind", "variable"]
_LEAST_CASES = 5
# From here on, a difference is named.
_SHIFTED_MEAN, _SHIFTED_COVERAGE, _SHIFTED_RATE = 0.25, 0.15, 1.5


def profile_table(
    cohort: Cohort, activations: Array | None, concepts: Sequence[str]
) -> pd.DataFrame:
    """Returns a row for each class, static, level, variable and concept.

    A variable counts by each case's mean. `coverage` is the share of cases with a value, and `rate`
    their measurements a case. Statistics of fewer than five cases are left empty.
    """
    columns = [*_columns(cohort)]
    if activations is not None:
        if isinstance(cohort, WholeStays):
            activations = np.add.reduceat(activations, cohort.first_rows) / cohort.lengths[:, None]
        columns += [
            ("concept", name, "", a, np.nan)
            for name, a in zip(concepts, activations.T, strict=False)
        ]
    rows = []
    for kind, name, unit, values, rate in columns:
        known = values[~np.isnan(values)].astype(float)
        figures = [np.nan] * 5
        if len(known) >= _LEAST_CASES:
            figures = [known.mean(), known.std(), *np.percentile(known, (25, 50, 75))]
        rows.append((kind, name, unit, len(known), len(known) / len(values), rate, *figures))
    names = ["unit", "cases", "coverage", "rate", "mean", "sd", "q1", "median", "q3"]
    return pd.DataFrame(rows, columns=[*_KEYS, *names])


def _columns(cohort: Cohort) -> Iterator[tuple[str, str, str, Array, float]]:
    def is_level(values: Array, code: int) -> Array:
        return np.where(np.isnan(values), np.nan, values == code)

    for code, level in list(enumerate(cohort.class_names))[len(cohort.class_names) == 2 :]:
        yield "share", f"label is {level}", "", is_level(cohort.label, code), np.nan
    for name, values in zip(cohort.static_names, cohort.static.T, strict=True):
        if name not in cohort.categories:
            yield "static", name, cohort.units.get(name, ""), values, np.nan
        for level, code in cohort.categories.get(name, {}).items():
            yield "share", f"{name} is {level}", "", is_level(values, code), np.nan
    for at, name in enumerate(cohort.variables):
        steps = pd.DataFrame(cohort.series[..., at])
        counts = steps.count(axis=1)
        yield (
            "series",
            name,
            cohort.units.get(name, ""),
            steps.mean(axis=1).to_numpy(),
            counts.mean(),
        )


def shift_table(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Joins two profiles, and adds the standardised mean difference and what has `shifted`.

    A difference in the mean or the coverage must also exceed three standard errors.
    """
    table = train.drop_duplicates(_KEYS).merge(
        test.drop(columns="unit").drop_duplicates(_KEYS), on=_KEYS, suffixes=("_train", "_test")
    )
    spread = np.sqrt((table["sd_train"] ** 2 + table["sd_test"] ** 2) / 2)
    table["difference"] = ((table["mean_test"] - table["mean_train"]) / spread).replace(
        [np.inf, -np.inf], np.nan
    )
    noise = 3 * np.sqrt(1 / table["cases_train"] + 1 / table["cases_test"])
    least_noise = 3 / np.sqrt(min(table["cases_train"].max(), table["cases_test"].max()))
    ratio = table["rate_test"] / table["rate_train"]
    coverage = table["coverage_test"] - table["coverage_train"]
    margin = np.maximum(noise + 1, _SHIFTED_RATE)
    found = {
        "higher": table["difference"] > np.maximum(noise, _SHIFTED_MEAN),
        "lower": table["difference"] < -np.maximum(noise, _SHIFTED_MEAN),
        "measured more": (ratio > margin) | (coverage > max(least_noise / 2, _SHIFTED_COVERAGE)),
        "measured less": (ratio < 1 / margin)
        | (coverage < -max(least_noise / 2, _SHIFTED_COVERAGE)),
    }
    return table.assign(
        shifted=[", ".join(k for k, v in found.items() if v[at]) for at in table.index]
    )
