"""What a cohort holds, and what was left out of it, as tables."""

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort, Origin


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
