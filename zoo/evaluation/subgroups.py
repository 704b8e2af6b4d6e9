"""A score's discrimination and mean within each subgroup."""

from collections.abc import Iterator
from itertools import islice

import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.names import name_key
from clinzoo.evaluation.metrics import Array, auroc_with_interval

_LEAST_CASES = 20
_MOST_GROUPS = 24


def subgroup_table(labels: Array, scores: Array, cohort: Cohort, seed: int) -> pd.DataFrame:
    """Returns a row for each group, level of a category and band of age that has 20 cases."""
    rows = []
    large = ((name, own) for name, own in _subgroups(cohort) if own.sum() >= _LEAST_CASES)
    for name, own in islice(large, _MOST_GROUPS):
        found = auroc_with_interval(labels[own], scores[own], cohort.patients[own], seed)
        ends = found["auroc_interval"] or (None, None)
        rows.append(
            (name, own.sum(), labels[own].mean(), scores[own].mean(), found["auroc"], *ends)
        )
    columns = ["subgroup", "cases", "observed", "mean_score", "auroc", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def _subgroups(cohort: Cohort) -> Iterator[tuple[str, Array]]:
    for attribute, of in cohort.groups.items():
        yield from ((f"{attribute}: {name}", of == name) for name in sorted({*of.tolist()} - {""}))
    for name, values in zip(cohort.static_names, cohort.static.T, strict=True):
        if name in cohort.groups:
            continue
        if name in cohort.categories:
            yield from (
                (f"{name}: {k}", values == code) for k, code in cohort.categories[name].items()
            )
        elif name_key(name) == "age":
            yield f"{name}: under 50", values < 50
            yield f"{name}: 50 to 69", (values >= 50) & (values < 70)
            yield f"{name}: 70 or more", values >= 70
