"""A column of the data that holds an existing score, and is then no feature."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.names import spelt_as_in
from clinzoo.datasets.stays import WholeStays, measured_field
from clinzoo.evaluation.tallies import Array
from clinzoo.runtime.errors import InputError


def column_named(name: str, cohort: Cohort) -> str | None:
    """Returns the variable or static of this name as the cohort spells it, if it has one."""
    return spelt_as_in(name, (*cohort.variables, *cohort.static_names))


def without_columns(cohort: Cohort, names: Sequence[str]) -> Cohort:
    """Returns the cohort without those of the names that are its columns."""
    gone = {column_named(name, cohort) for name in names} - {None}
    if not gone:
        return cohort
    changes: dict[str, Any] = {}
    unread = dict(cohort.origin.unread)
    for kind, array, field in (
        ("series", measured_field(cohort), "variables"),
        ("static", "static", "static_names"),
    ):
        own = getattr(cohort, field)
        changes[field] = [name for name in own if name not in gone]
        changes[array] = getattr(cohort, array)[..., [name not in gone for name in own]]
        # New cases will have the column too, and it must not pass for a renamed variable.
        unread[kind] = [*unread.get(kind, ()), *(name for name in own if name in gone)]
    if not changes["static_names" if cohort.is_table else "variables"]:
        raise InputError(f"--compare leaves {cohort.origin.source} nothing to learn from.")
    return replace(cohort, **changes, origin=replace(cohort.origin, unread=unread))


def column_values(cohort: Cohort, name: str) -> Array:
    """Returns a static's value or a variable's latest, for each case or each row of whole stays."""
    if name in cohort.variables:
        return latest(cohort, steps_of(cohort, name))
    values = cohort.static[:, cohort.static_names.index(name)]
    return values[cohort.stay_of] if isinstance(cohort, WholeStays) else values


def steps_of(cohort: Cohort, name: str) -> Array:
    """Returns a variable at each step, as `latest` takes it. A table's column is one step."""
    if cohort.is_table:
        return cohort.static[:, [cohort.static_names.index(name)]]
    return getattr(cohort, measured_field(cohort))[..., cohort.variables.index(name)]


def latest(cohort: Cohort, steps: Array) -> Array:
    """Returns the last known value in each window, or NaN where it has none."""
    is_known = ~np.isnan(steps)
    if isinstance(cohort, WholeStays):
        last = np.maximum.accumulate(np.where(is_known, np.arange(len(steps)), 0))
        return np.where(cohort.in_window(is_known) > 0, steps[last], np.nan)
    last = steps.shape[1] - 1 - is_known[:, ::-1].argmax(axis=1)
    return steps[np.arange(len(steps)), last]
