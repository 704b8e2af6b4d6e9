import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from clinzoo import fit_em
from clinzoo.layers import MixtureOfExperts

X = np.random.default_rng(0).normal(size=(1200, 3)).astype("float32")
REGIME = X[:, 0] > 0
Y = np.where(REGIME, X[:, 1] > 0, X[:, 1] < 0).astype("float32")


def test_a_hierarchy_is_the_nested_sum():
    pair = [MixtureOfExperts(2), MixtureOfExperts(3)]
    top = MixtureOfExperts(pair, return_gates=True)
    output, gates = top(X)
    expected = sum(
        top.gate(X)[:, i] * inner.gate(X)[:, j] * expert(X)[:, 0]
        for i, inner in enumerate(pair)
        for j, expert in enumerate(inner.experts)
    )
    np.testing.assert_allclose(output[:, 0], expected, atol=1e-6)
    np.testing.assert_allclose(np.sum(gates, axis=1), 1, atol=1e-6)


def test_a_hard_gate_gives_each_case_to_one_expert():
    layer = MixtureOfExperts(3, gating="hard")
    output = layer(X)
    answers = np.hstack([expert(X) for expert in layer.experts])
    np.testing.assert_allclose(
        output[:, 0], answers[np.arange(len(X)), np.argmax(layer.gate(X), axis=1)]
    )


@pytest.mark.parametrize("how", ["gradient", "em"])
def test_it_recovers_regimes_that_one_linear_model_cannot_fit(how):
    keras.utils.set_random_seed(1)
    layer = MixtureOfExperts(2)
    if how == "em":
        fit_em(layer, X, Y)
    else:
        model = keras.Sequential([layer])
        model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
        model.fit(X, Y, batch_size=100, epochs=20, verbose=0)
    assert LogisticRegression().fit(X, Y).score(X, Y) < 0.6
    assert np.mean((layer(X)[:, 0] > 0.5) == Y) > 0.95
    # The rule is symmetric in its two features, so the gate may split on either.
    handled = np.argmax(layer.gates(X), axis=1)
    assert max(abs(np.corrcoef(handled, X[:, column] > 0)[0, 1]) for column in (0, 1)) > 0.9


@settings(max_examples=8)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([0.0, 1.0]))
def test_em_never_lowers_the_likelihood(seed, nested, ridge):
    keras.utils.set_random_seed(seed)
    labels = np.random.default_rng(seed).integers(3, size=200)
    layer = MixtureOfExperts(
        [MixtureOfExperts(2, 3, "softmax") for _ in range(2)] if nested else 3, 3, "softmax"
    )
    history = fit_em(layer, X[:200], labels, iterations=10, ridge=ridge, tolerance=-1)
    assert len(history) == 11 and history[-1] > history[0]
    assert np.diff(history).min() > -1e-12
    if not ridge:
        likelihood = np.log(np.asarray(layer(X[:200]))[np.arange(200), labels]).mean()
        assert history[-1] == pytest.approx(likelihood, abs=1e-4)


@pytest.mark.parametrize("how", ["gradient", "em"])
def test_frozen_models_stay_as_they_are_and_are_saved(how, tmp_path):
    keras.utils.set_random_seed(0)

    def finished(sign):
        model = keras.Sequential(
            [keras.Input((3,)), keras.layers.Dropout(0.9), keras.layers.Dense(1, "sigmoid")]
        )
        model.set_weights([np.array([[0], [9.0 * sign], [0]]), np.zeros(1)])
        model.trainable = False
        return model

    layer = MixtureOfExperts([finished(1), finished(-1)])
    model = keras.Sequential([keras.Input((3,)), layer])
    if how == "em":
        fit_em(layer, X, Y)
    else:
        model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
        model.fit(X, Y, batch_size=100, epochs=5, verbose=0)
    assert layer.experts[0].get_weights()[0].ravel().tolist() == [0, 9, 0]
    assert np.mean((layer.gates(X)[:, 0] > 0.5) == REGIME) > 0.95
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(X), model(X))


def test_em_refuses_an_expert_that_it_cannot_fit():
    with pytest.raises(ValueError, match="by gradient"):
        fit_em(MixtureOfExperts(2, activation="relu"), X, Y)
