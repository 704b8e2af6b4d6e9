import io
import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clinzoo
from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.derived import derivable
from clinzoo.concepts.grid import Grid, PlainGrid
from clinzoo.concepts.sparse import Readout, SparseModel
from clinzoo.concepts.term_model import TermModel
from clinzoo.concepts.vocabulary import STATIC_WORDS, WORDS
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.sources.simulated_icu import PLANTED, simulate
from clinzoo.inputs import apply
from clinzoo.models.terms import term_risk_model
from clinzoo.training.plan import make_plan

RECOMPUTE = Path(__file__).parents[2] / "docs/recompute_risk.py"
EITHER = {"variables": ["lactate", "bun"], "factor": 2.0, "low": 1, "high": 60}
MERGED = {"either": json.dumps({"key": "lactate", "operation": "", "operands": [EITHER]})}


@pytest.mark.parametrize("model", ["cbm", "logistic"])
def test_numpy_recomputes_the_risk_from_the_table(trained, held_out, python, tmp_path, model):
    clinzoo.save_data(held_out, tmp_path / "data.npz")
    done = python(RECOMPUTE, trained(model).folder, tmp_path / "data.npz")
    risks = pd.read_csv(io.StringIO(done.stdout))["risk"]
    np.testing.assert_allclose(risks, trained(model).predictions["risk"], atol=1e-5)


def test_every_kind_of_term_is_the_same_in_training_in_the_network_and_in_numpy(small):
    cohort = replace(small.take(slice(60)), step_hours=0.5)
    gaps = np.arange(60)[:, None] % 7 == 0
    cohort = replace(cohort, static=np.where(gaps, np.nan, cohort.static * [0.1, *[1] * 7]))
    schema = Schema.of(cohort)
    calculator = Calculator(schema, cohort, formulas=derivable(schema, True) | MERGED)
    terms = pd.concat(
        [Grid(calculator, True).start(), PlainGrid(calculator, False, False).start()]
    ).drop_duplicates()
    names = ["map", "urine", "shock index", "PaO2/FiO2", "either", "age", "gender"]
    terms = (
        terms[terms["variable"].isin(names)]
        .groupby(["variable", "summary", "softness"], dropna=False)
        .tail(1)
    )
    assert {*terms["summary"]} == {*WORDS, *STATIC_WORDS} and {*terms["variable"]} == {*names}
    computed = calculator.features(terms)
    features = computed.table
    model = SparseModel.linear(Readout(np.random.default_rng(0).normal(size=len(features)), 0))
    record = TermModel.of(model, features)
    table = record.table(schema)
    trained = computed.values[:, model.terms()[:, 0]]
    np.testing.assert_allclose(
        apply(term_risk_model(record, schema), cohort)["encoding"], trained, atol=1e-4
    )
    term_values = runpy.run_path(str(RECOMPUTE))["term_values"]
    rows = table.astype(object).fillna("").to_dict("records")
    recomputed = [term_values(row, vars(schema), vars(cohort)) for row in rows]
    np.testing.assert_allclose(np.transpose(recomputed), trained, atol=1e-3)


def test_the_model_reads_only_what_the_table_lists(trained, held_out):
    run = trained("cbm")
    assert list(run.concepts)[:6] == [
        "concept",
        "variable",
        "summary",
        "window_hours",
        "threshold",
        "weight",
    ]
    assert len(run.concepts) <= 40 and run.concepts["concept"].nunique() == 4
    assert (run.concepts["window_hours"].dropna() % 1 == 0).all()
    unlisted = ~np.isin(held_out.variables, [*run.used])
    assert unlisted.any()
    changed = replace(held_out, series=np.where(unlisted, 1.0, held_out.series))
    np.testing.assert_array_equal(run.predict(changed)["risk"], run.predict(held_out)["risk"])


def test_default_training_recovers_what_was_planted(planted):
    terms = planted.concepts.assign(size=lambda t: (t["weight"] * t["concept_weight"]).abs())
    strongest = terms.groupby("variable")["size"].sum().nlargest(len(PLANTED) + 1)
    assert {term.variable for term in PLANTED} <= set(strongest.index)
    best = terms.sort_values("size").groupby("variable").tail(1).set_index("variable")
    assert best.loc["urine", "summary"] == "mean"
    assert best.loc["urine", "window_hours"] == pytest.approx(9, abs=1)
    assert best.loc["map", "summary"] == "share_below"
    assert best.loc["map", "threshold"] == pytest.approx(65, abs=2)
    # Variables share a concept just where they were planted in one.
    found = [best.loc[term.variable, "concept"] for term in PLANTED]
    # Age raises the simulated risk too, and its system may be a name's second.
    assert [name.removesuffix(" and background") for name in found] == [t.concept for t in PLANTED]
    assert terms.groupby("variable")["concept"].nunique().max() == 1
    assert planted.metrics["test"]["concept_correlation"] < 0.2
    assert len(terms) <= 2 * (len(PLANTED) + 1) and best["firmness"].median() > 0.9


def test_gradient_descent_finds_a_planted_window():
    cohort = simulate(2500, 3)
    columns = [cohort.variables.index(name) for name in ("urine", "hr")]
    cohort = replace(cohort, series=cohort.series[..., columns], variables=["urine", "hr"])
    recent = pd.DataFrame(np.log1p(cohort.series[:, -9:, 0])).mean(axis=1)
    cohort = replace(cohort, label=(recent < recent.median()).to_numpy(float))
    settings = {"recipe": "gradient", "terms": 1, "epochs": 40, "teacher_share": 0}
    (term,) = make_plan("logistic", None, cohort, None, False, settings).job().fit().terms.terms
    assert term.variable == "urine"
    assert term.window_hours == pytest.approx(9, abs=1)
