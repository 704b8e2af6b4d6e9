"""Every recipe ends in one model, whichever way it is read."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.special import expit, logit

import clinzoo
from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.sparse import SparseModel
from clinzoo.concepts.term_model import TermModel
from clinzoo.concepts.vocabulary import KEYS
from clinzoo.datasets.sources.simulated_icu import simulate
from clinzoo.inputs import apply
from clinzoo.layers import ConceptBottleneck, SoftWindowSummary
from clinzoo.recipes.search import new_search
from clinzoo.recipes.tuning import tuned
from clinzoo.registry import ENCODERS
from clinzoo.settings.terms import WITHOUT_RULES
from clinzoo.training.plan import make_plan

RECOMPUTE = runpy.run_path(str(Path(__file__).parents[2] / "docs/recompute_risk.py"))["risks"]


def narrowed(cohort, names, steps):
    columns = [cohort.variables.index(name) for name in names]
    return replace(cohort, series=cohort.series[:, -steps:, columns], variables=names)


@pytest.mark.parametrize(
    ("model", "recipe"),
    [*(("cbm", recipe) for recipe in ENCODERS["cbm"].recipes), ("logistic", "search")],
)
def test_the_fit_the_keras_model_the_saved_model_and_the_table_agree(
    model, recipe, small, eagerly, tmp_path, monkeypatch
):
    def recorded(cls, sparse, features, names=()):
        fits.append((sparse, features))
        return of(sparse, features, names)

    fits, of = [], TermModel.of
    monkeypatch.setattr(TermModel, "of", classmethod(recorded))
    cohort = narrowed(small.take(slice(150)), ["hr", "urine", "temp", "map"], 6)
    # Two terms leave concepts empty. Of the user's own, those are not the last.
    settings = {"recipe": recipe, "terms": 2, "epochs": 1, "teacher_share": 0}
    if recipe == "search":
        settings["use_validation"] = False
    if (model, recipe) == ("cbm", "search"):
        settings["grouping"] = tmp_path / "groups.csv"
        settings["grouping"].write_text("variable,concept\nhr,a\nurine,b\ntemp,c\nmap,d\n")
    run = clinzoo.train(model, cohort, out=tmp_path / "run", **settings)

    risk = run.predict(cohort)["risk"]
    serve = tf.saved_model.load(str(run.folder / "saved_model")).signatures["serving_default"]
    np.testing.assert_allclose(serve(**cohort.inputs)["risk"], risk, atol=1e-5)
    np.testing.assert_allclose(RECOMPUTE(run.folder, vars(cohort)), risk, atol=1e-5)
    # Calibration comes after the fit, and changes only its logit's slope and intercept.
    (sparse, features), ids = fits[-1], run.table("split").query("split == 'train'")["id"]
    calculator = Calculator(run.schema, cohort.take(np.isin(cohort.ids, ids)), recipe != "paper")
    fitted = sparse.logits(calculator.values(features, cohort))
    line = np.polyfit(fitted, logit(risk), 1)
    assert line[0] > 0
    np.testing.assert_allclose(expit(np.polyval(line, fitted)), risk, atol=1e-5)

    kinds = {type(layer) for layer in run.model.layers}
    assert SoftWindowSummary in kinds and (ConceptBottleneck in kinds) == (model == "cbm")
    assert model != "cbm" or run.term_model.empty_concepts >= 2


def test_tuning_finds_a_planted_window_and_threshold_from_a_poor_start():
    cohort = narrowed(simulate(1500, 3), ["urine", "map"], 24)
    job = make_plan(
        "logistic",
        None,
        cohort,
        None,
        False,
        {"teacher_share": 0, "tune_epochs": 30, **WITHOUT_RULES},
    ).job()
    search = new_search(job, job.train)
    rows = [("urine", "mean", 13, np.nan, np.nan, None), ("map", "share_below", 18, 70, 0.1, None)]
    features = search.calculator.features(pd.DataFrame(rows, columns=KEYS))
    start = search.objective(features, np.zeros(2)).refit(
        SparseModel.of(np.array([[-2.0], [1.0]]), False)
    )
    found = tuned(job, search, features, start.model)
    assert found.at.loss < start.loss - 5
    assert found.features.table["window_hours"][0] == pytest.approx(9, abs=1)
    assert found.features.table["threshold"][1] == pytest.approx(65, abs=2)
    # The Keras model minimises what the search did.
    assert found.history[0]["loss"] == pytest.approx(start.loss / len(job.train), rel=0.03)


def test_hardening_leaves_the_loss_no_higher_than_the_searchs(trained):
    last = trained("cbm").table("history").groupby("stage")["loss"].last()
    assert last["hardened"] <= last["search"] + 1e-9 and "gradient" in last


class TestInitFrom:
    @pytest.fixture
    def site(self):
        """Another hospital, where the outcome is commoner and age matters more."""
        cohort = simulate(1500, 5)
        age = (cohort.static[:, 0] - cohort.static[:, 0].mean()) / cohort.static[:, 0].std()
        of_age = np.random.default_rng(0).random(len(age)) < expit(1.5 * age - 2.5)
        cohort = replace(cohort, label=np.maximum(cohort.label, of_age))
        return cohort.take(slice(300)), cohort.take(slice(300, None))

    def test_a_term_model_keeps_its_terms_and_beats_both_alone(
        self, planted, site, scores, tmp_path
    ):
        local, test = site
        new = clinzoo.train(data=local, test_data=test, init_from=planted, out=tmp_path / "new")
        same = ["concept", "description", "term_center", "term_scale"]
        old_terms, new_terms = (run.concepts[same].sort_values(same) for run in (planted, new))
        pd.testing.assert_frame_equal(
            new_terms.reset_index(drop=True), old_terms.reset_index(drop=True)
        )
        figures = new.table("comparison").set_index(["figure", "run"])["value"]
        alone = scores("cbm", local, test, tune_epochs=0)["auroc"]
        assert figures["AUROC", "after"] > max(figures["AUROC", "before"], alone)
        assert new.predictions["risk"].mean() == pytest.approx(test.label.mean(), abs=0.05)
        np.testing.assert_allclose(
            RECOMPUTE(new.folder, vars(test)), new.predictions["risk"], atol=1e-5
        )
        with pytest.raises(clinzoo.InputError, match="was adapted from another run"):
            clinzoo.edit(new, new.concepts[1:], out=tmp_path / "edited")

    def test_a_network_goes_on_from_its_weights_and_its_scales(self, trained, site):
        old, (local, test) = trained("lstm"), site
        settings = {"init_from": old, "epochs": 1, "learning_rate": 1e-7}
        new = make_plan("lstm", None, local, test, False, settings).job().fit().model
        assert (
            old.predict(test)["risk"].corr(pd.Series(apply(new, test)["risk"]), "spearman") > 0.9999
        )
        assert len(new.trainable_weights) == len(old.model.trainable_weights)
