from dataclasses import replace

import numpy as np
import pytest

from clinzoo import InputError
from clinzoo.datasets.schema import Schema


def test_columns_are_matched_by_name(cohort_of):
    ours = cohort_of()
    theirs = cohort_of(series=ours.series[..., [1, 1, 0]], variables=["Temp ", "other", "HR"])
    np.testing.assert_array_equal(Schema.of(ours).align(theirs).series, ours.series)


def test_a_missing_variable_is_named_or_allowed(cohort_of):
    schema, theirs = Schema.of(cohort_of()), cohort_of(variables=["hr", "sbp"])
    with pytest.raises(InputError, match=r"lacks 'temp'.*--allow-missing"):
        schema.align(theirs)
    assert np.isnan(schema.align(theirs, allow_missing=True).series[..., 1]).all()


def test_other_steps_are_refused(cohort_of):
    with pytest.raises(InputError, match="--hours 3 --step-hours 1"):
        Schema.of(cohort_of()).align(cohort_of(step_hours=2))


def test_categories_are_matched_by_level(cohort_of, caplog):
    ours = cohort_of(3, static=[[0], [1], [1]], categories={"age": {"old": 0, "young": 1}})
    theirs = replace(
        ours, static=[[0], [1], [2]], categories={"age": {"Young": 0, "?": 1, "old": 2}}
    )
    np.testing.assert_array_equal(Schema.of(ours).align(theirs).static, [[1], [np.nan], [0]])
    assert "levels that the training data lacked" in caplog.text
    codes_only = replace(ours, categories={})
    np.testing.assert_array_equal(Schema.of(ours).align(codes_only).static, ours.static)


@pytest.mark.parametrize("cases", [1, 1000])
def test_fahrenheit_for_celsius_gets_a_warning(small, held_out, caplog, cases):
    schema, theirs = Schema.of(small), held_out.take(np.arange(cases))
    schema.align(theirs)
    assert not caplog.text
    column = theirs.variables.index("temp")
    theirs.series[..., column] = theirs.series[..., column] * 1.8 + 32
    schema.align(theirs)
    assert len(caplog.records) == 1
    assert "'temp'" in caplog.text and "Check its unit" in caplog.text
