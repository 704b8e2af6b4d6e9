"""Whether a model's test cases are really new to it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.names import id_key
from clinzoo.datasets.splits import value_digests

# Equal values show that cases are the same only if chance explains them with less than this.
_BY_CHANCE = 1e-4


def case_table(cohort: Cohort) -> pd.DataFrame:
    """Returns what a run keeps of each case to know it again: its id, patient and digest."""
    columns = {"id": cohort.ids, "patient": cohort.patients, "digest": value_digests(cohort)}
    return pd.DataFrame(columns)


def check_independence(fitted: pd.DataFrame, test: Cohort) -> dict[str, Any]:
    """Compares the test cases with the `case_table` of those that a model was fitted to.

    Returns:
        `cases`, the number of test cases. `same_cases` have the values of a fitted case.
        `same_ids` and `same_patients` only share its id or its patient's id, which another
        hospital's cases may do by chance. `patients` says whether they could be compared:
        "named", "unnamed" in the data, or "unrecorded" in an older run.
    """
    new = case_table(test)
    is_same = np.zeros(len(new), bool)
    if "digest" in fitted:
        known = fitted.dropna(subset="digest")
        is_same = (new["id"] + new["digest"]).isin(known["id"] + known["digest"]).to_numpy()
        is_equal = new["digest"].isin(known["digest"]).to_numpy()
        # A new case has a twin by chance about as often as a fitted one has.
        chance = known["digest"].duplicated(keep=False).mean()
        if bdtrc(is_equal.sum() - 1, len(new), chance) < _BY_CHANCE:
            is_same = is_equal
    if "patient" not in fitted or fitted["patient"].isna().any():
        patients = "unrecorded"
    else:
        patients = "named" if _names_patients(fitted) and _names_patients(new) else "unnamed"
    # A table without ids has its rows numbered, and so has every other.
    row_numbers = np.arange(1, len(new) + 1).astype(str)
    is_numbered = np.array_equal(test.ids, row_numbers) and not _names_patients(new)

    def shared(column: str) -> int:
        if column not in fitted or is_numbered:
            return 0
        theirs = fitted[column].dropna().map(id_key)
        return int((new[column].map(id_key).isin(theirs) & ~is_same).sum())

    return {
        "cases": len(new),
        "same_cases": int(is_same.sum()),
        "same_ids": shared("id"),
        "same_patients": shared("patient")
        if _names_patients(new) or _names_patients(fitted)
        else 0,
        "patients": patients,
    }


def _names_patients(cases: pd.DataFrame) -> bool:
    """Where the data names no patients, each case has its own id for one."""
    return "patient" in cases and bool((cases["patient"] != cases["id"]).any())
