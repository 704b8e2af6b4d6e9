import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from clinzoo.evaluation.comparison import Answers, compare
from clinzoo.evaluation.curves import ranking_curves, risk_curves
from clinzoo.studies.spread import mean_interval, with_spread

RANDOM = np.random.default_rng(0)
RISK = RANDOM.beta(1, 3, 1000)
LABELS = (RANDOM.random(1000) < RISK).astype(float)
PATIENTS = np.arange(1000)

pytestmark = pytest.mark.usefixtures("in_full")


def test_calibration_net_benefit_and_thresholds_agree_with_scikit_learn():
    tables = risk_curves(LABELS, RISK, PATIENTS, 0)
    expected = calibration_curve(LABELS, RISK, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(tables["calibration"][["observed", "predicted"]].T, expected)
    benefits = tables["decision_curve"].set_index("threshold")["net_benefit"]
    for t, *figures in tables["thresholds"].to_numpy()[:, :5]:
        tn, fp, fn, tp = metrics.confusion_matrix(LABELS, t <= RISK).ravel()
        assert figures == pytest.approx(
            [tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), (tp + fp) / 10]
        )
        assert benefits[t] == pytest.approx(tp / 1000 - fp / 1000 * t / (1 - t))


def test_the_intervals_of_sensitivity_and_ppv_agree_with_wilson():
    for row in risk_curves(LABELS, RISK, PATIENTS, 0)["thresholds"].to_dict("records"):
        alerts = row["threshold"] <= RISK
        for name, cases in (("sensitivity", LABELS.sum()), ("ppv", alerts.sum())):
            test = stats.binomtest(int(LABELS[alerts].sum()), int(cases))
            low, high = test.proportion_ci(method="wilson")
            assert row[f"{name}_low"] <= low + 1e-4 and row[f"{name}_high"] >= high - 1e-4
            assert row[f"{name}_high"] - row[f"{name}_low"] < 1.25 * (high - low)


def test_the_ranking_curves_agree_with_scikit_learn():
    tables = ranking_curves(LABELS, RISK, PATIENTS, 0)
    false, true, _ = metrics.roc_curve(LABELS, RISK, drop_intermediate=False)
    for row in tables["roc"].itertuples():
        assert row.sensitivity == pytest.approx(
            true[false <= row.false_positive_rate].max(), abs=0.01
        )
    precision, recall, _ = metrics.precision_recall_curve(LABELS, RISK)
    for row in tables["precision_recall"][1:].itertuples():
        assert row.ppv == pytest.approx(precision[recall >= row.sensitivity - 1e-9][-1])


def test_bands_resample_patients_and_not_stays():
    def width(patients):
        curve = risk_curves(LABELS.repeat(4), RISK.repeat(4), patients, 0)["decision_curve"]
        return (curve["high"] - curve["low"])[:40].mean()

    assert width(PATIENTS.repeat(4)) / width(np.arange(4000)) == pytest.approx(2, rel=0.1)


def test_a_paired_interval_agrees_with_delong(cohort_of):
    cohort = cohort_of(1000, label=LABELS)
    risks = {"a": RISK, "b": (RISK + RANDOM.normal(0, 0.1, 1000)).clip(0, 1)}
    models = {
        name: Answers(cohort, {"risk": risk}, pd.DataFrame({"label": LABELS, "score": risk}))
        for name, risk in risks.items()
    }
    found = compare(models, 0).set_index(["figure", "run"]).loc["AUROC", "b"]
    a, b = (np.sign(r[LABELS == 1, None] - r[LABELS == 0]) / 2 for r in risks.values())
    error = np.sqrt(sum((b - a).mean(axis).var(ddof=1) / a.shape[1 - axis] for axis in (0, 1)))
    assert found["difference"] == pytest.approx((b - a).mean())
    ends = (b - a).mean() + 1.96 * error * np.array([-1, 1])
    np.testing.assert_allclose(found[["low", "high"]].astype(float), ends, atol=0.3 * error)


def test_the_interval_of_a_mean_agrees_with_scipy_and_widens_for_shared_cases():
    values = RISK[:8]
    _, low, high = mean_interval(values)
    assert (low, high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert np.ptp(mean_interval(values, 0.2)) / (high - low) == pytest.approx(np.sqrt(1 + 8 / 4))


def test_a_single_measurement_claims_no_spread():
    rows = pd.DataFrame({"model": [*"aabc"], "score": [1, 3, 5, None]})
    assert list(with_spread(rows, {"score": 1})["score"]) == ["2.0 ± 1.4", "5.0", "–"]
