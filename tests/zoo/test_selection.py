import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clinzoo.concepts.selection import METHODS, Problem, by_auroc, greedy
from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.concepts.teacher import teacher_risks

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(1500, 12)).astype("float32")
FEATURES[:, 1] = FEATURES[:, 0] + 0.01 * FEATURES[:, 1]  # a near copy
LABELS = (RANDOM.random(1500) < expit(2 * FEATURES[:, 0] - FEATURES[:, 5] - 1)).astype(float)
DENSE = TermModel(
    RANDOM.normal(size=(12, 3)), RANDOM.normal(size=3), Readout(np.array([2.0, -3, 1]), 0.5), True
)


def problem(dense, terms):
    return Problem(dense, FEATURES, LABELS, LABELS, terms, ridge=1.0)


def test_greedy_finds_the_planted_features_and_skips_a_copy():
    *_, model = greedy(problem(TermModel.linear(Readout(np.ones(12), 0.0)), terms=2))
    assert set(model.terms()[:, 0]) in ({0, 5}, {1, 5})


def test_selection_by_auroc_agrees_with_a_forward_pass_for_each_candidate():
    task = problem(DENSE, terms=8)
    pool, chosen = task.candidates().tolist(), []
    for _, model in zip(range(4), by_auroc(task), strict=False):
        scores = [
            roc_auc_score(LABELS, DENSE.only(np.array([*chosen, t])).logits(FEATURES)) for t in pool
        ]
        chosen.append(pool.pop(np.argmax(scores)))
        assert sorted(model.terms().tolist()) == sorted(chosen)


@pytest.mark.parametrize("method", METHODS)
def test_each_step_adds_one_term(method):
    assert [len(model.terms()) for model in METHODS[method](problem(DENSE, 5))] == [1, 2, 3, 4, 5]


def test_candidates_hold_nine_tenths_of_a_concepts_mass():
    weights = np.array([0, 50, 1, -30, 15, 4, 0, 0, 0, 0, 0, 0.0])
    assert problem(TermModel.linear(Readout(weights, 0.0)), 1).candidates()[:, 0].tolist() == [
        1,
        3,
        4,
    ]


def test_the_linear_refit_agrees_with_scikit_learn():
    model = TermModel.linear(Readout(np.ones(12), 0.0)).refitted(FEATURES, LABELS, ridge=4)
    expected = LogisticRegression(C=1 / 4, tol=1e-8).fit(FEATURES.astype(float), LABELS)
    np.testing.assert_allclose(
        model.logits(FEATURES), expected.decision_function(FEATURES), atol=0.01
    )


def test_tidying_keeps_the_function():
    sparse = DENSE.only(np.array([[0, 1], [3, 1], [4, 2]]))
    tidy = sparse.tidied()
    np.testing.assert_allclose(tidy.logits(FEATURES), sparse.logits(FEATURES), atol=1e-9)
    assert (tidy.readout.weights[:2] > 0).all() and tidy.readout.weights[2] == 0


@pytest.mark.parametrize("dense", [DENSE, TermModel.linear(Readout(np.arange(12.0), 1.0))])
def test_rescaled_features_keep_the_function(dense):
    new = FEATURES * np.arange(1, 13) + 3
    np.testing.assert_allclose(
        dense.moved(FEATURES, new).logits(new), dense.logits(FEATURES), atol=1e-4
    )


def test_the_teacher_knows_the_signal_and_not_the_patient():
    assert roc_auc_score(LABELS, teacher_risks(FEATURES, LABELS, np.arange(1500), seed=0)) > 0.85
    # Ten identical stays a patient with a label of pure noise: any skill is leakage.
    patients = np.repeat(np.arange(150), 10)
    noise = np.random.default_rng(1).integers(2, size=150)[patients]
    assert roc_auc_score(noise, teacher_risks(FEATURES[patients], noise, patients, seed=0)) < 0.62
