import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clinzoo import InputError
from clinzoo.datasets.splits import split_cohort


def split(cohort, test=None, seed=0):
    return split_cohort(cohort, test, test_share=0.2, validation_share=0.1, seed=seed)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 999))
def test_splits_partition_the_patients_and_hold_both_classes(cohort_of, seed):
    random = np.random.default_rng(seed)
    label = random.permutation(np.arange(200) < 12)
    cohort = cohort_of(200, patients=random.integers(100, size=200), label=label)
    parts = split(cohort, seed=seed).named().values()
    assert sorted(np.concatenate([part.ids for part in parts])) == sorted(cohort.ids)
    assert sum(len(set(part.patients)) for part in parts) == len(set(cohort.patients))
    assert all(set(part.label) == {0, 1} for part in parts)


def test_a_fifth_of_the_patients_is_the_test(cohort_of):
    splits = split(cohort_of(500))
    assert (len(splits.train), len(splits.validation), len(splits.test)) == (360, 40, 100)


def test_a_sources_own_splits_are_kept(cohort_of):
    splits = split(cohort_of(split=["train"] * 6 + ["validation"] * 2 + ["test"] * 4))
    assert splits.validation.ids.tolist() == ["c6", "c7"]
    assert splits.test.ids.tolist() == ["c8", "c9", "c10", "c11"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": np.zeros(12)}, "one class only"),
        ({"label": np.arange(12) < 2}, "too few patients with the label '1'"),
        ({"label": [np.nan] + [0, 1] * 5 + [0]}, "1 of the 12 cases .* no label: 'c0'"),
        ({"cases": 0}, "no cases"),
        ({"patients": ["p"] * 12, "split": ["train", "test"] * 6}, "more than one split"),
    ],
)
def test_data_that_cannot_be_split_is_refused(cohort_of, fields, message):
    with pytest.raises(InputError, match=message):
        split(cohort_of(**fields))


def test_testing_on_training_cases_is_refused(cohort_of):
    with pytest.raises(InputError, match="4 test cases are also in the training data"):
        split(cohort_of(), cohort_of().take(slice(4)))


def test_ids_that_merely_coincide_get_a_warning(cohort_of, caplog):
    split(cohort_of(), cohort_of(static=np.zeros((12, 1))))
    assert "12 patient ids are in both" in caplog.text
