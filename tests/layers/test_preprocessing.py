import numpy as np
import pandas as pd
import pytest

from clinzoo.layers import CarryForward, Standardize, StaticFeatures


@pytest.mark.parametrize("steps", [1, 2, 5, 8, 9, 48])
def test_carry_forward_agrees_with_pandas(steps):
    random = np.random.default_rng(steps)
    series = np.where(random.random((steps, 30)) < 0.85, np.nan, random.normal(size=(steps, 30)))
    expected = np.hstack([pd.DataFrame(series).ffill().fillna(0), ~np.isnan(series)])
    np.testing.assert_allclose(CarryForward()(series[None])[0], expected, rtol=1e-6)


def test_standardize_logs_only_a_long_tail_and_inverts():
    random = np.random.default_rng(0)
    data = np.column_stack(
        [random.normal(80, 10, 5000), random.lognormal(0, 1, 5000), np.ones(5000)]
    )
    layer = Standardize(log_skewed=True)
    layer.adapt(data)
    assert (layer.statistics()["log_offset"] > 0).tolist() == [False, True, False]
    scores = np.asarray(layer(data))
    np.testing.assert_allclose(scores.std(axis=0), [1, 1, 0], atol=0.02)
    inside = (np.abs(scores) < 4).all(axis=1)
    np.testing.assert_allclose(layer.to_clinical(scores)[inside], data[inside], rtol=1e-4)


def test_one_typing_error_does_not_set_the_scale():
    ph = np.random.default_rng(0).normal(7.4, 0.08, (5000, 1))
    ph[0] = 735
    layer = Standardize()
    layer.adapt(ph)
    assert layer.statistics()["scale"][0] == pytest.approx(0.08, rel=0.05)
    assert layer(ph[:1])[0, 0] == 4


def test_static_features_by_hand():
    layer = StaticFeatures(columns=[0, 1, 1], codes=[None, 2, 3])
    layer.adapt([[50, 2], [70, 3]])
    np.testing.assert_allclose(layer(np.array([[80, 3], [np.nan, np.nan]])), [[2, 0, 1], [0, 0, 0]])
