from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from clinzoo.concepts.objective import Expansion, Objective
from clinzoo.concepts.selection import METHODS, Problem, by_auroc, greedy, heaviest, swapped
from clinzoo.concepts.sparse import Readout, SparseModel
from clinzoo.concepts.teacher import teacher_risks

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(1500, 12)).astype("float32")
FEATURES[:, 1] = FEATURES[:, 0] + 0.01 * FEATURES[:, 1]  # a near copy
LABELS = (RANDOM.random(1500) < expit(2 * FEATURES[:, 0] - FEATURES[:, 5] - 1)).astype(float)
DENSE = SparseModel(
    RANDOM.normal(size=(12, 3)), RANDOM.normal(size=3), Readout(np.array([2.0, -3, 1]), 0.5), True
).tidied()
LINEAR = SparseModel.linear(Readout(np.ones(12), 0.0))
OBJECTIVE = Objective(FEATURES, LABELS, ridge=1.0)


def problem(dense, terms):
    return Problem(OBJECTIVE, LABELS, dense, np.argwhere(dense.kernel), terms)


def test_greedy_finds_the_planted_features_and_skips_a_copy():
    *_, at = greedy(problem(LINEAR, terms=4))
    assert {*at.terms[:, 0]} & {0, 1, 5} in ({0, 5}, {1, 5})


def test_a_swap_replaces_a_useless_term():
    task = problem(LINEAR, terms=2)
    *_, at = swapped(task.keeping(np.array([[0, 0], [7, 0]])), task.pool)
    assert 5 in at.terms[:, 0] and len(at.terms) == 2


def test_the_score_test_foretells_what_a_refit_gains():
    task = problem(LINEAR, terms=2)
    own = np.array([[0, 0], [5, 0]])
    at, others = task.keeping(own), task.pool[6:]
    gains = [at.loss - task.keeping(np.vstack([own, term])).loss for term in others]
    np.testing.assert_allclose(at.additions(others)[0], gains, atol=0.03, rtol=0.05)


def test_the_gradient_agrees_with_finite_differences():
    signed = {"signs": np.ones(12), "prices": np.arange(12.0)}
    objective = Objective(FEATURES, LABELS, 2.0, balanced=True, max_correlation=0.05, **signed)
    at = Expansion(objective, DENSE, np.argwhere(DENSE.kernel))
    assert at.parts["correlation"] > 0
    steps = 1e-5 * np.eye(len(at.vector))
    slopes = [(at.moved(-step).loss - at.moved(step).loss) / 2e-5 for step in steps]
    np.testing.assert_allclose(at.descent, slopes, rtol=1e-3, atol=1e-2)


def test_the_penalty_keeps_concepts_apart():
    kernel = np.zeros((12, 2))
    kernel[[0, 5], 0] = kernel[[1, 7], 1] = 0.3
    free, held = (
        Objective(FEATURES, LABELS, 1.0, max_correlation=limit).refit(SparseModel.of(kernel, True))
        for limit in (1, 0.2)
    )
    assert abs(held.correlations[0, 1]) < 0.25 < abs(free.correlations[0, 1])


def test_selection_by_auroc_agrees_with_a_forward_pass_for_each_candidate():
    task = problem(DENSE, terms=8)
    pool, chosen = task.pool.tolist(), []
    for _, at in zip(range(4), by_auroc(task), strict=False):
        scores = [
            roc_auc_score(LABELS, DENSE.only(np.array([*chosen, t])).logits(FEATURES)) for t in pool
        ]
        chosen.append(pool.pop(np.argmax(scores)))
        assert sorted(at.terms.tolist()) == sorted(chosen)


@pytest.mark.parametrize("method", METHODS)
def test_each_step_adds_one_term(method):
    assert [len(at.terms) for at in METHODS[method](problem(DENSE, 5))] == [1, 2, 3, 4, 5]


def test_candidates_hold_nine_tenths_of_a_concepts_mass():
    weights = np.array([0, 50, 1, -30, 15, 4, 0, 0, 0, 0, 0, 0.0])
    pool = heaviest(SparseModel.linear(Readout(weights, 0.0)), np.ones(12, bool), terms=1)
    assert pool[:, 0].tolist() == [1, 3, 4]


def test_the_linear_refit_agrees_with_scikit_learn():
    model = Objective(FEATURES, LABELS, ridge=4).refit(LINEAR).model
    expected = LogisticRegression(C=1 / 4, tol=1e-8).fit(FEATURES.astype(float), LABELS)
    np.testing.assert_allclose(
        model.logits(FEATURES), expected.decision_function(FEATURES), atol=0.01
    )


def test_tidying_keeps_the_function():
    mixed = replace(DENSE, readout=Readout(np.array([2.0, -3, 1]), 0.5))
    sparse = mixed.only(np.array([[0, 1], [3, 1], [4, 2]]))
    tidy = sparse.tidied()
    np.testing.assert_allclose(tidy.logits(FEATURES), sparse.logits(FEATURES), atol=1e-9)
    assert (tidy.readout.weights[:2] > 0).all() and tidy.readout.weights[2] == 0


@pytest.mark.parametrize("dense", [DENSE, SparseModel.linear(Readout(np.arange(12.0), 1.0))])
def test_rescaled_features_keep_the_function(dense):
    new = FEATURES * np.arange(1, 13) + 3
    np.testing.assert_allclose(
        dense.moved(FEATURES, new).logits(new), dense.logits(FEATURES), atol=1e-4
    )


def test_the_teacher_knows_the_signal_and_not_the_patient():
    risks, _ = teacher_risks(FEATURES, FEATURES, LABELS, np.arange(1500), seed=0)
    assert roc_auc_score(LABELS, risks) > 0.85
    # Ten identical stays a patient with a label of pure noise: any skill is leakage.
    patients = np.repeat(np.arange(150), 10)
    noise, features = np.random.default_rng(1).integers(2, size=150)[patients], FEATURES[patients]
    assert (
        roc_auc_score(noise, teacher_risks(features, features, noise, patients, seed=0).targets)
        < 0.62
    )


def test_the_teacher_takes_no_term_that_only_choosing_made_good():
    noise = np.random.default_rng(2).normal(size=(1500, 1000))
    chosen = noise[:, np.argsort(np.abs((LABELS - LABELS.mean()) @ noise))[-5:]]
    weak = FEATURES[:, 5:]
    plain, lucky, helped = (
        teacher_risks(weak, weak, LABELS, np.arange(1500), 0, evident).targets
        for evident in (None, chosen, FEATURES[:, :1])
    )
    np.testing.assert_array_equal(lucky, plain)
    assert roc_auc_score(LABELS, helped) > roc_auc_score(LABELS, plain) + 0.1
