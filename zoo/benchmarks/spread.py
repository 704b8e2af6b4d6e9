"""Repeated measurements as a table to print."""

from collections.abc import Mapping

import pandas as pd


def with_spread(rows: pd.DataFrame, digits: Mapping[str, int]) -> pd.DataFrame:
    """Returns "mean ± standard deviation" of each column in `digits`, grouped by the others."""
    groups = rows.groupby([name for name in rows.columns if name not in digits], sort=False)
    means, deviations = groups.mean(), groups.std().fillna(0)
    cells = {
        name: [
            "–" if pd.isna(m) else f"{m:.{n}f} ± {d:.{n}f}"
            for m, d in zip(means[name], deviations[name], strict=True)
        ]
        for name, n in digits.items()
    }
    return pd.DataFrame(cells, index=means.index).reset_index()
