"""What each name of `--compare` stands for."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from clinzoo.comparators.bedside import bedside_points, score_names
from clinzoo.comparators.columns import column_named, steps_of
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.names import name_key
from clinzoo.datasets.stays import WholeStays
from clinzoo.runtime.errors import InputError, unknown

TREES, CLOCK_ALONE = "trees", "clock alone"

Kind = Literal["column", "trees", "bedside", "clock"]


def chosen_comparators(names: Sequence[str], cohort: Cohort) -> dict[str, Kind]:
    """Returns each comparator's own name and its kind, or refuses one that the data cannot give.

    A column comes before a built-in comparator of the same name. Whole stays always get the clock.
    """
    built_in: dict[str, Kind] = {TREES: "trees", **dict.fromkeys(score_names(), "bedside")}
    spelt = {name_key(name): name for name in built_in}
    chosen: dict[str, Kind] = {}
    for name in map(str, names):
        if column := column_named(name, cohort):
            _check_column(column, cohort)
            chosen[column] = "column"
        elif own := spelt.get(name_key(name)):
            _check_built_in(own, cohort)
            chosen[own] = built_in[own]
        else:
            choices = [*built_in, *cohort.static_names, *cohort.variables]
            raise InputError(f"{cohort.origin.source}: {unknown('--compare', name, choices)}")
    if isinstance(cohort, WholeStays):
        chosen[CLOCK_ALONE] = "clock"
    return chosen


def _check_column(name: str, cohort: Cohort) -> None:
    where = f"{cohort.origin.source}: --compare {name!r}"
    if name in cohort.categories:
        raise InputError(f"{where} holds categories. Write the score as numbers.")
    is_static = name in cohort.static_names
    values = (
        cohort.static[:, cohort.static_names.index(name)] if is_static else steps_of(cohort, name)
    )
    if np.isnan(values).all():
        raise InputError(f"{where} has no value. Fill it in, or leave it out.")


def _check_built_in(name: str, cohort: Cohort) -> None:
    if cohort.images is not None:
        raise InputError(f"--compare {name} cannot read images. Leave it out.")
    if name != TREES:
        bedside_points(name, cohort)
