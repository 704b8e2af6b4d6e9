"""A concept model that a clinician can believe, and the concepts that it learns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import clinzoo
from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.cancelling import Cancelling
from clinzoo.concepts.clinical_words import said_of_case
from clinzoo.concepts.derived import derivable
from clinzoo.concepts.grid import PlainGrid
from clinzoo.concepts.plausibility import implausible, table_signs
from clinzoo.concepts.rounding import round_values, round_windows
from clinzoo.concepts.sparse import Readout, SparseModel
from clinzoo.concepts.term_model import Concept, Term, TermModel
from clinzoo.concepts.vocabulary import habit_share
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.sources import simulated_concepts
from clinzoo.datasets.sources.simulated_icu import simulate
from clinzoo.inputs import apply
from clinzoo.models.term_reader import TermReader
from clinzoo.report.model_page import model_page
from clinzoo.training.plan import make_plan

# By variable, the value from which a rise is worse, and that from which a fall is.
WORSE = {
    "hr": (100, 60),
    "sbp": (140, 100),
    "fio2": (0, np.nan),
    "po2": (np.nan, 999),
    "creatinine": (0, np.nan),
    "urine": (np.nan, 9999),
}

pytestmark = pytest.mark.usefixtures("without_saved_models")


def narrowed(cohort, names=tuple(WORSE)):
    columns = [cohort.variables.index(name) for name in names]
    return replace(cohort, series=cohort.series[:, -8:, columns], variables=names)


def fit(cohort, model="cbm", **settings):
    settings = {"tune_epochs": 0, "teacher_share": 0} | settings
    plan = make_plan(model, None, cohort, None, False, settings)
    return plan, plan.job(validate=False).fit()


@pytest.fixture(scope="module")
def every_plausible_term(small):
    cohort = narrowed(small.take(slice(200)))
    calculator = Calculator(schema := Schema.of(cohort), cohort, formulas=derivable(schema, True))
    terms = PlainGrid(calculator, True, False).start()
    signs = table_signs(terms, calculator.schema)
    is_ruled = np.abs(signs) == 1
    features = calculator.features(terms[is_ruled])
    assert {*features.table["variable"]} == {*WORSE, "shock index", "PaO2/FiO2", "age"}
    return calculator, features, signs[is_ruled]


@settings(max_examples=6)
@given(st.integers(0, 999), st.floats(0.01, 0.9))
def test_no_plausible_term_falls_as_any_values_get_worse(every_plausible_term, seed, size):
    calculator, features, signs = every_plausible_term
    cohort, (high, low) = calculator.train, np.transpose([*WORSE.values()])
    moves = size * (np.random.default_rng(seed).random(cohort.series.shape) < 0.2)
    away = 1.0 * (cohort.series >= high) - (cohort.series <= low)
    older = cohort.static + 30 * size * np.isin(cohort.static_names, "age")
    worse = replace(cohort, series=cohort.series * (1 + away * moves), static=older)
    change = signs * (calculator.values(features.table, worse) - features.values)
    assert change.min() > -1e-4 and change.max() > 0


def test_data_that_go_against_the_table_are_followed_only_when_asked_and_then_shown():
    cohort = narrowed(simulate(600, 0))
    creatinine, urine = (pd.DataFrame(cohort.series[..., at]).mean(axis=1) for at in (4, 5))
    logit = 3 * (creatinine < 1) + 2 * (urine < urine.median()) - 2
    cohort = replace(cohort, label=np.random.default_rng(0).random(600) < expit(logit))
    worse = replace(cohort, series=cohort.series + 2 * np.isin(cohort.variables, "creatinine"))
    for plausible in (True, False):
        plan, fitted = fit(cohort, plausible=plausible)
        change = apply(fitted.model, worse)["risk"] - apply(fitted.model, cohort)["risk"]
        page, _ = model_page(fitted.terms.table(plan.schema), plan.schema)
        assert (change.min() > -1e-6) == plausible
        assert any("creatinine" in words for words in page["implausible"]) != plausible


def test_each_default_term_is_round_and_goes_with_its_own_association(small):
    plan, fitted = fit(small, parsimony=False)
    table, train = fitted.terms.table(plan.schema), plan.development()
    calculator = Calculator(plan.schema, train, formulas=derivable(plan.schema, True))
    values = calculator.values(fitted.terms.features(), train)
    correlations = np.corrcoef(train.label, values.T * table[["weight"]].to_numpy())
    assert len(table) == 40 and correlations[0].min() > 0 and correlations.min() > -0.7
    assert not implausible(table, plan.schema).any()
    assert {*table["window_hours"].dropna()} <= {1, 2, 3, 4, 6, 8, 12, 18, 24}
    assert all(level == float(f"{level:.3g}") for level in table["threshold"].dropna())


def test_a_term_that_cancels_another_is_barred():
    first, noise, other = np.random.default_rng(0).normal(size=(3, 300))
    rule = Cancelling(np.column_stack([first, first + 0.3 * noise, other]))
    model, pool = SparseModel.linear(Readout(np.array([1.0, 0, 0]), 0)), np.array([[1, 0], [2, 0]])
    assert rule.bars(model, pool, np.array([-1.0, -1])).tolist() == [True, False]
    assert not rule.bars(model, pool, np.array([1.0, 1])).any()
    assert not rule.bars(model, pool, np.array([[-1.0, -1]])).any()  # It takes that term's place.


def test_terms_about_measuring_are_held_to_their_share_and_that_is_said(caplog):
    cohort = narrowed(simulate(1000, 0))
    counts = (~np.isnan(cohort.series[..., 2])).sum(axis=1)
    logit = counts + 2 * (pd.DataFrame(cohort.series[..., 5]).mean(axis=1) < 80) - 3
    cohort = replace(cohort, label=np.random.default_rng(0).random(1000) < expit(logit))
    shares = []
    for most in (1, 0.15):
        plan, fitted = fit(cohort, max_habit_share=most, swap_rounds=0)
        shares.append(habit_share(fitted.terms.table(plan.schema)))
        assert ("--max-habit-share 1" in caplog.text) == (most < 1)
    assert shares[0] > 0.4 and shares[1] <= 0.15


def test_round_values_and_windows_by_hand(small):
    assert round_values([7.437, 103, 0.47], [0.07, 17, 0.15]).tolist() == [7.45, 100, 0.45]
    schema = replace(Schema.of(small), steps=10, step_hours=4.0)
    assert round_windows(schema).tolist() == [4, 8, 12, 24, 36, 40]


def test_planted_concepts_are_found_under_meaningless_names():
    cohort, truth = simulated_concepts.simulate(5000, 1)
    _, fitted = fit(cohort, swap_rounds=2)
    found = [
        {term.variable for term in own.terms} & set().union(*truth) for own in fitted.terms.concepts
    ]
    assert sorted(map(sorted, filter(None, found))) == sorted(map(sorted, truth))
    assert len(fitted.terms.terms) <= 18


def test_a_learned_grouping_overrules_the_organ_systems():
    cohort, truth = simulated_concepts.simulate(5000, 1)
    organs = ["bun", "lactate", "gcs"], ["creatinine", "hr", "icp"], ["sodium", "cvp", "rass"]
    names = {
        old: new
        for own, of in zip(truth, organs, strict=True)
        for old, new in zip(own, of, strict=True)
    }
    columns = [cohort.variables.index(name) for name in names]
    cohort = replace(cohort, series=cohort.series[..., columns], variables=[*names.values()])
    _, fitted = fit(cohort, grouping="learned", concepts=3, plausible=False, swap_rounds=2)
    found = [sorted({term.variable for term in own.terms}) for own in fitted.terms.concepts]
    assert sorted(found) == sorted(map(sorted, organs))


@pytest.mark.parametrize("model", ["cbm", "logistic"])
def test_a_plain_table_is_read(model, eagerly, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(60, 15, 500), "sodium": random.normal(140, 5, 500)})
    table["ward"] = random.choice(["a", "b", "c"], 500)
    logit = 0.08 * (table["age"] - 60) + 0.5 * (table["sodium"] - 140).abs() - 2
    table["label"] = (random.random(500) < expit(logit)).astype(int)
    run = clinzoo.train(model, table, out=tmp_path / "run", epochs=3, teacher_share=0)
    new = pd.DataFrame({"age": [40, 80, 40, 40], "sodium": [140, 140, 128, 152], "ward": "a"})
    young, old, low, high = run.predict(new)["risk"]
    assert old > young and (model == "logistic" or min(low, high) > 2 * young)


def test_a_case_and_a_curve_are_in_clinical_units(cohort_of):
    lactate, ward = [[2.0], [np.nan], [4.1]], {"ward": {"MICU": 0, "SICU": 1}}
    case = {"series": [lactate, np.full((3, 1), np.nan)], "static": [[0], [np.nan]]}
    names = {"variables": ["lactate"], "static_names": ["ward"], "units": {"lactate": "mmol/L"}}
    cohort = cohort_of(2, **case, **names, categories=ward)
    kinds = [
        {"summary": "latest_above", "threshold": 2.0},
        {"summary": "mean", "window_hours": 3},
        {"summary": "total", "window_hours": 3},
        {"summary": "share_above", "window_hours": 3, "threshold": 2.0, "softness": 0.0},
    ]
    terms = [Term(variable="lactate", weight=0.5 * (own is kinds[0]), **own) for own in kinds]
    terms.append(Term(variable="ward", summary="category", category="SICU"))
    schema = Schema.of(cohort)
    table = TermModel((Concept("risk", tuple(terms)),), -2.0, is_linear=True).table(schema)
    reader = TermReader(table, schema)
    measured, unmeasured = (
        [
            said_of_case(row, value, schema)
            for row, value in zip(table.itertuples(), own, strict=True)
        ]
        for own in reader.measurements(cohort)
    )
    assert measured == [
        "lactate 4.1 mmol/L, last value",
        "lactate 3.05 mmol/L, mean over the last 3 h",
        "lactate 6.1 mmol/L, total over the last 3 h",
        "lactate, share above 2 mmol/L over the last 3 h, 50%",
        "ward is MICU, not SICU",
    ]
    assert (unmeasured[0], unmeasured[-1]) == ("lactate was not measured", "ward is not known")
    curve = reader.curves()
    expected = expit(0.5 * (curve["value"].clip(2, 4) - 2) - 2)
    np.testing.assert_allclose(curve["risk"], expected, atol=1e-6)
