"""The values that a user gives concepts at prediction time, as an array."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from clinzoo.concepts.sparse import Floats
from clinzoo.runtime.errors import InputError, listing, unknown

OVERRIDES = "concept_overrides"

# By concept, one value for all cases, one for each, or some by id.
Overrides = Mapping[str, ArrayLike | Mapping[str, float]]


def override_array(
    overrides: Overrides, names: Sequence[str], count: int, ids: Sequence[str]
) -> Floats:
    """Returns `[cases, concepts]`, where NaN keeps the model's own value.

    A concept goes by its name, or as concept_1, concept_2, ...
    """
    places = {f"concept_{k + 1}": k for k in range(count)} | {n: k for k, n in enumerate(names)}
    array = np.full((len(ids), count), np.nan, np.float32)
    for name, values in overrides.items():
        if name not in places:
            raise unknown("concept", name, places)
        if isinstance(values, Mapping):
            by_id = {str(case): value for case, value in values.items()}
            if strangers := by_id.keys() - set(ids):
                raise InputError(f"There is no case {listing(strangers)} to override {name!r} for.")
            values = [by_id.get(case, np.nan) for case in ids]
        try:
            array[:, places[name]] = values
        except (TypeError, ValueError):
            raise InputError(
                f"Give {name!r} one number, one for each case, or some by id."
            ) from None
    if ((array < 0) | (array > 1)).any():
        raise InputError(
            "A concept runs from 0 to 1. Give such values, or NaN for the model's own."
        )
    return array
