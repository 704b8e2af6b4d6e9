"""Why a case's prediction is doubtful. Each reason depends on that case and the schema alone."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets import doubt_words as words
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.description import measured_span
from clinzoo.datasets.doubt_limits import FarLimits, SpanLimits
from clinzoo.datasets.names import is_used
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.stays import WholeStays

Mask = NDArray[np.bool_]


def case_warnings(
    cohort: Cohort, schema: Schema, used: Collection[str] | None = None
) -> NDArray[np.str_]:
    """Returns for each case "", or a few words on why its answer is doubtful.

    Whole stays get one for each of their rows.

    Args:
        cohort: The cases, as `Schema.align` returns them.
        schema: What the model was trained on.
        used: The variables and statics that the model reads. None means all.
    """
    statics = cohort.window_statics if isinstance(cohort, WholeStays) else cohort.static_names
    names = [*cohort.variables], [*statics]
    if names != ([*schema.variables], [*schema.static_names]):
        cohort = schema.align(cohort, allow_missing=True, quietly=True, used=used)
    if isinstance(cohort, WholeStays):
        answers, of_window = len(cohort.values), _of_steps(cohort, used)
    else:
        answers, of_window = len(cohort), _of_window(cohort, schema, used)
    reasons = [""] * answers
    for case, reason in (*of_window, *_of_values(cohort, schema, used)):
        reasons[case] += "; " * bool(reasons[case]) + reason
    return np.array(reasons, str)


def _of_steps(stays: WholeStays, used: Collection[str] | None) -> Iterator[tuple[int, str]]:
    """A window that reaches back before admission is complete, so only an empty one counts."""
    read = [is_used(name, used) for name in stays.variables]
    has_data = np.asarray((~np.isnan(stays.values) & read).any(axis=1))
    for row in np.flatnonzero((stays.in_window(has_data) == 0) & any(read)).tolist():
        yield row, words.NO_DATA_READ


def _of_window(
    cohort: Cohort, schema: Schema, used: Collection[str] | None
) -> Iterator[tuple[int, str]]:
    if cohort.is_table:
        read = [is_used(name, used) for name in cohort.static_names]
        for case in np.flatnonzero(np.isnan(cohort.static[:, read]).all(axis=1) & any(read)):
            yield int(case), words.NO_VALUE
    read = [is_used(name, used) for name in cohort.variables]
    if not any(read):
        return
    window, limits = cohort.steps * cohort.step_hours, SpanLimits.of(schema)
    first, last = measured_span(cohort)
    goes_on_to = np.full(len(cohort), np.nan) if cohort.last_hours is None else cohort.last_hours
    is_empty = np.isnan(first)
    is_unread = np.isnan(cohort.series[..., read]).all(axis=(1, 2)) & ~is_empty
    # A stay that has data after the window was there for all of it.
    ends_early = (last < limits.ends_before) & ~(goes_on_to >= window)
    for case in np.flatnonzero(is_empty):
        yield int(case), words.NO_DATA
    for case in np.flatnonzero(is_unread):
        yield int(case), words.NO_DATA_READ
    for case in np.flatnonzero(ends_early):
        yield int(case), words.ends_early(window).around(f"{last[case]:g}")
    for case in np.flatnonzero(first > limits.begins_after):
        yield int(case), words.begins_late(window).around(f"{first[case]:g}")
    for case in np.flatnonzero(goes_on_to > limits.lasts_past):
        hours = np.floor(goes_on_to[case] + 0.5)
        yield int(case), words.lasts_long(window).around(f"{hours:.0f}")


def range_warnings(cohort: Cohort, schema: Schema, used: Collection[str] | None) -> list[str]:
    """Returns for each case "", or only its warning of values far outside the training range."""
    found = dict(_of_values(cohort, schema, used))
    return [found.get(case, "") for case in range(len(cohort))]


def _of_values(
    cohort: Cohort, schema: Schema, used: Collection[str] | None
) -> Iterator[tuple[int, str]]:
    unusual: dict[int, list[str]] = {}
    columns: list[Any] = [
        ("series", cohort.variables, cohort.series, lambda flags: flags.sum(axis=1)),
        ("static", cohort.static_names, cohort.static, lambda flags: flags.astype(int)),
    ]
    if isinstance(cohort, WholeStays):
        stay_of = cohort.stay_of
        columns = [
            ("series", cohort.variables, cohort.values, cohort.in_window),
            ("static", cohort.static_names, cohort.static, lambda flags: flags[stay_of] * 1),
        ]
    for kind, names, array, count in columns:
        for at, name in enumerate(names):
            if name in schema.ranges[kind] and is_used(name, used):
                is_far = _is_far(array[..., at], count, *schema.ranges[kind][name])
                for case in np.flatnonzero(is_far).tolist():
                    unusual.setdefault(case, []).append(name)
    for case, found in unusual.items():
        distinct = list(dict.fromkeys(found))
        listed, others = ", ".join(distinct[: words.FAR_NAMES]), len(distinct) - words.FAR_NAMES
        yield case, words.FAR + listed + (f" and {others} more" if others > 0 else "")


def _is_far(
    values: NDArray[np.float32], count: Callable[[Mask], Any], low: float, high: float
) -> Mask:
    """Says which windows are far outside the range, mostly or in one value.

    `count` takes a flag for each value, and counts those of each window.
    """
    limits = FarLimits.of(low, high)
    is_far = (values < limits.low) | (values > limits.high)
    is_far |= (values > 0) & (values < limits.too_small)
    is_very_far = (values < limits.very_low) | (values > limits.very_high)
    far = count(is_far)
    mostly = (far > 0) & (2 * far >= count(~np.isnan(values)))
    return mostly | (count(is_very_far) > 0)
