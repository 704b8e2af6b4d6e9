import numpy as np
import pytest

from clinzoo import InputError


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"series": np.zeros((12, 2, 3))}, r"shape \(12, 2, 3\).*cases, steps, variables"),
        ({"label": np.arange(12)}, "case c2 has the label 2"),
        ({"ids": ["a"] * 12}, "ids repeat: 'a'"),
        ({"variables": ["HR", "hr "]}, "repeated names"),
        ({"static": np.full((12, 1), np.inf)}, "infinite 'age'"),
        ({"static": np.full((12, 1), "old")}, "`static` must hold numbers"),
        ({"split": ["dev"] * 12}, "'dev'"),
    ],
)
def test_a_malformed_cohort_is_refused(cohort_of, fields, message):
    with pytest.raises(InputError, match=message):
        cohort_of(**fields)


def test_the_fingerprint_follows_the_values(cohort_of):
    assert cohort_of().fingerprint() == cohort_of().fingerprint()
    assert cohort_of().fingerprint() != cohort_of(label=np.zeros(12)).fingerprint()
