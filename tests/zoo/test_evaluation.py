import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from clinzoo.evaluation.calibration import calibration_slope, platt_scaling
from clinzoo.evaluation.metrics import auroc, bootstrap_interval, risk_metrics

pytestmark = pytest.mark.usefixtures("in_full")


@given(st.integers(0, 999), st.integers(1, 20))
def test_auroc_agrees_with_scikit_learn_under_ties(seed, levels):
    random = np.random.default_rng(seed)
    labels, scores = random.permutation(np.arange(30) < 9), random.integers(levels, size=(3, 30))
    np.testing.assert_allclose(auroc(labels, scores), [roc_auc_score(labels, s) for s in scores])


def drawn(cases):
    random = np.random.default_rng(0)
    logits = random.normal(-1.5, 1.5, cases)
    return (random.random(cases) < expit(logits)).astype(float), logits


def test_the_interval_agrees_with_delong_and_ignores_copies_of_a_patient():
    labels, logits = drawn(600)
    wins = logits[labels == 1, None] > logits[labels == 0]
    error = np.sqrt(sum(wins.mean(axis=a).var(ddof=1) / wins.shape[1 - a] for a in (0, 1)))
    for rows in (np.arange(600), np.repeat(np.arange(600), 5)):
        low, high = risk_metrics(labels[rows], expit(logits[rows]), rows, seed=0)["auroc_interval"]
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_the_calibration_figures_and_their_intervals_agree_with_the_likelihood():
    labels, logits = drawn(3000)
    found = risk_metrics(labels, expit(logits - 0.7), np.arange(3000), seed=0)
    assert expit(logits - 0.7 + found["calibration_intercept"]).sum() == pytest.approx(labels.sum())
    variances, design = expit(logits) * expit(-logits), np.stack([logits, np.ones(3000)])
    errors = np.linalg.inv(design * variances @ design.T)[0, 0] ** 0.5, variances.sum() ** -0.5
    for name, truth, error in zip(("slope", "intercept"), (1, 0.7), errors, strict=True):
        low, high = found[f"calibration_{name}_interval"]
        assert low < truth < high and high - low == pytest.approx(2 * 1.96 * error, rel=0.12)


def test_the_auprc_and_its_interval_agree_with_scikit_learn_under_ties():
    labels, logits = drawn(300)
    risk, patients = expit(logits).round(1), np.arange(300) // 2
    found = risk_metrics(labels, risk, patients, seed=0)
    assert found["auprc"] == pytest.approx(average_precision_score(labels, risk))
    with sklearn.config_context(skip_parameter_validation=True):
        ends = bootstrap_interval(
            lambda rows: average_precision_score(labels[rows], risk[rows]), patients, 0
        )
    assert found["auprc_interval"] == pytest.approx(ends)


def test_platt_scaling_undoes_a_planted_distortion():
    labels, logits = drawn(20_000)
    assert calibration_slope(labels, expit(2 * logits + 1)) == pytest.approx(0.5, abs=0.02)
    assert platt_scaling(labels, 2 * logits + 1) == pytest.approx((0.5, -0.5), abs=0.05)


def test_a_tiny_validation_split_neither_flips_nor_saturates_the_risks():
    for labels in ([0, 0, 1, 1], [1, 1, 0, 0]):
        slope, _ = platt_scaling(np.array(labels), np.array([-2.0, -1, 1, 2]))
        assert 0.5 < slope < 2
