"""NEWS2 and qSOFA, from the bands of knowledge/bedside_scores.csv.

Each item counts by its latest value in the window. An item without one scores nothing.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from clinzoo.comparators.columns import latest, steps_of
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.meanings import Meaning
from clinzoo.datasets.names import name_key
from clinzoo.datasets.recognition import in_own_unit
from clinzoo.datasets.variables import KNOWLEDGE
from clinzoo.evaluation.tallies import Array
from clinzoo.runtime.errors import InputError


class Points(NamedTuple):
    """A score of each case, the columns that it was made from, and the items that had none."""

    values: Array
    read: list[str]
    missing: list[str]


@cache
def _bands() -> pd.DataFrame:
    """One row for each band of each variable. A band runs from `low` up to but not to `high`."""
    table = pd.read_csv(KNOWLEDGE / "bedside_scores.csv")
    table = table.fillna({"low": -np.inf, "high": np.inf, "unit": ""})
    table = table.assign(key=table["key"].str.split("|")).explode("key")
    return table.assign(key=table["key"].map(name_key))


def score_names() -> list[str]:
    """Returns the names of the built-in scores."""
    return list(_bands()["score"].unique())


def bedside_points(score: str, cohort: Cohort) -> Points:
    """Computes a built-in score, or refuses data that has none of its inputs."""
    read: list[str] = []
    total, missing = 0.0, []
    for item, bands in _bands()[_bands()["score"] == score].groupby("item", sort=False):
        found = {}
        for name in cohort.static_names if cohort.is_table else cohort.variables:
            if (points := _points(cohort, name, bands)) is not None:
                found[name] = points
        if found:
            # Of two sources in one step, such as the line and the cuff, the worse counts.
            total = total + np.nan_to_num(latest(cohort, np.fmax.reduce([*found.values()])))
            read += found
        else:
            missing.append(str(item))
    if not read:
        raise InputError(
            f"{cohort.origin.source} has none of the inputs of {score} in a known unit: "
            f"{', '.join(missing)}. Name them with --knowledge, or leave {score} out of --compare."
        )
    return Points(np.asarray(total, np.float32), read, missing)


def _points(cohort: Cohort, name: str, bands: pd.DataFrame) -> Array | None:
    """A column's points at each step, or None if it is not one that these bands are for."""
    taken_for = cohort.meanings[name]
    if taken_for is None or name in cohort.categories:
        return None
    own = bands[bands["key"] == name_key(taken_for.key)]
    if own.empty or (values := _in_unit(cohort, name, taken_for, own["unit"].iloc[0])) is None:
        return None
    points = np.where(np.isnan(values), np.nan, 0.0)
    for low, high, amount in own[["low", "high", "points"]].to_numpy():
        points[(values >= low) & (values < high)] = amount
    return points


def _in_unit(cohort: Cohort, name: str, taken_for: Meaning, unit: str) -> Array | None:
    """A column's values in a unit, or None if it has none or its own unit is in doubt."""
    values = steps_of(cohort, name)
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    if not unit:
        return values
    usual_range = np.percentile(known, (1, 99)).tolist()
    meaning = in_own_unit(taken_for, name, cohort.units.get(name, ""), usual_range, False)
    if meaning is None or np.isnan(meaning.low):
        return None
    return meaning.convert(values, meaning.unit, unit)
