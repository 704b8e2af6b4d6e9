import io
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clinzoo
from clinzoo.concepts.features import FeatureBank
from clinzoo.concepts.network import term_network
from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.concepts.table import concept_table, with_readout
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.sources.simulated_icu import PLANTED
from clinzoo.inputs import apply

RECOMPUTE = Path(__file__).parents[2] / "docs/recompute_risk.py"


@pytest.mark.parametrize("model", ["cbm", "logistic"])
def test_numpy_recomputes_the_risk_from_the_table(trained, held_out, python, tmp_path, model):
    clinzoo.save_data(held_out, tmp_path / "data.npz")
    done = python(RECOMPUTE, trained(model).folder, tmp_path / "data.npz")
    risks = pd.read_csv(io.StringIO(done.stdout))["risk"]
    np.testing.assert_allclose(risks, trained(model).predictions["risk"], atol=1e-5)


def test_every_kind_of_term_is_the_same_in_training_in_the_network_and_in_numpy(small):
    cohort = replace(small.take(slice(60)), step_hours=0.5)
    schema = Schema.of(cohort)
    bank = FeatureBank(schema, initial_window=0.4)
    bank.adapt(cohort)
    bank.harden(0.1)
    features = bank.describe()
    wanted = features["variable"].isin(["map", "lactate", "age", "gender"]).to_numpy()
    model = TermModel.linear(Readout(wanted * np.random.default_rng(0).normal(size=len(wanted)), 0))
    table = with_readout(concept_table(model, features, schema), model.readout_on_encoding())
    trained = bank.values(cohort)[:, model.terms()[:, 0]]
    np.testing.assert_allclose(
        apply(term_network(table, schema, 0), cohort)["encoding"], trained, atol=1e-4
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
    unlisted = ~np.isin(held_out.variables, run.concepts["variable"])
    assert unlisted.any()
    changed = replace(held_out, series=np.where(unlisted, 1.0, held_out.series))
    np.testing.assert_array_equal(run.predict(changed)["risk"], run.predict(held_out)["risk"])


def test_default_training_recovers_what_was_planted(tmp_path):
    run = clinzoo.train("cbm", out=tmp_path / "run")
    terms = run.concepts.assign(size=lambda t: (t["weight"] * t["concept_weight"]).abs())
    strongest = terms.groupby("variable")["size"].sum().nlargest(len(PLANTED) + 1)
    assert {term.variable for term in PLANTED} <= set(strongest.index)
    best = terms.sort_values("size").groupby("variable").tail(1).set_index("variable")
    assert best.loc["urine", "summary"] == "mean"
    assert best.loc["urine", "window_hours"] == pytest.approx(9, abs=1)
    assert best.loc["map", "summary"] == "share_below"
    assert best.loc["map", "threshold"] == pytest.approx(65, abs=2)
