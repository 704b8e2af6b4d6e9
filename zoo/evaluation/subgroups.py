"""A score's discrimination and mean within each subgroup."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.names import name_key
from clinzoo.evaluation.metrics import Array, auroc_with_interval
from clinzoo.evaluation.tallies import numbered

_LEAST_CASES = 20
_MOST_GROUPS = 24


def subgroup_table(outcomes: pd.DataFrame, cohort: Cohort, seed: int) -> pd.DataFrame:
    """Returns a row for each group, level of a category and band of age that has 20 cases.

    `outcomes` has a `label` and a `score`, and as its index each row's position in the cohort.
    """
    labels, scores = outcomes[["label", "score"]].to_numpy(float).T
    case_of, rows = outcomes.index.to_numpy(), []
    patients, is_scored = numbered(cohort.patients)[case_of], np.isin(range(len(cohort)), case_of)
    for name, members in large_subgroups(cohort, is_scored):
        own = members[case_of]
        found = auroc_with_interval(labels[own], scores[own], patients[own], seed)
        ends = found["auroc_interval"] or (None, None)
        rows.append(
            (name, own.sum(), labels[own].mean(), scores[own].mean(), found["auroc"], *ends)
        )
    columns = ["subgroup", "cases", "observed", "mean_score", "auroc", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def large_subgroups(
    cohort: Cohort, among: Array | slice = slice(None)
) -> Iterator[tuple[str, Array]]:
    """Yields the name and the members of the first subgroups with enough cases `among` these."""
    large = ((name, own) for name, own in _subgroups(cohort) if own[among].sum() >= _LEAST_CASES)
    return islice(large, _MOST_GROUPS)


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
