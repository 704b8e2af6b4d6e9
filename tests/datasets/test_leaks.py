import numpy as np
import pandas as pd
import pytest

from clinzoo import load_data
from clinzoo.datasets.leaks import leak_warnings

RANDOM = np.random.default_rng(0)
CASES = 400
DIED = RANDOM.random(CASES) < 0.2
ORDINARY = {
    "age": RANDOM.integers(18, 95, CASES),
    "birth_weight": RANDOM.integers(500, 5000, CASES),
    "lactate": RANDOM.normal(2 + DIED, 1),
    "number_of_visits": RANDOM.poisson(3, CASES),
    "postcode": [f"area {at}" for at in RANDOM.integers(0, 95, CASES)],
    "label": DIED,
}


def test_ordinary_columns_get_no_warning(small):
    assert leak_warnings(load_data(pd.DataFrame(ORDINARY))) == leak_warnings(small) == []


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.where(DIED, "morgue", RANDOM.choice(["home", "rehab"], CASES)), "gives the label"),
        (np.where(DIED, 2, RANDOM.choice([1, 3], CASES)), "gives the label"),
        (np.where(DIED, RANDOM.normal(size=CASES), np.nan), "gives the label"),
        (RANDOM.normal(-5 * DIED, 1), "gives the label"),
        (np.arange(CASES), "looks like a record number"),
        (RANDOM.integers(10**6, 10**7, CASES), "looks like a record number"),
    ],
)
def test_the_column_is_named(column, words):
    (message,) = leak_warnings(load_data(pd.DataFrame(ORDINARY | {"extra": column})))
    assert message.startswith(f"'extra' {words}") and "--ignore-columns 'extra'" in message


def test_a_variable_that_only_the_positive_cases_have_is_named(cohort_of):
    cohort = cohort_of(100)
    cohort.series[cohort.label == 0, :, 1] = np.nan
    (message,) = leak_warnings(cohort)
    assert message.startswith("'temp' gives the label away")
