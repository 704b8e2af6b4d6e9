"""What a user can ask of the search."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from clinzoo import InputError
from clinzoo.concepts.distinctness import overlap
from clinzoo.concepts.organs import group_variables
from clinzoo.concepts.vocabulary import HABITS
from clinzoo.inputs import apply
from clinzoo.models.building import built
from clinzoo.recipes.gradient import fit_dense
from clinzoo.training.plan import make_plan

pytestmark = pytest.mark.usefixtures("eager_module")


def job(cohort, **settings):
    settings = {"terms": 12, "teacher_share": 0, "epochs": 1, "parsimony": False} | settings
    return make_plan("cbm", None, cohort, None, False, settings).job(validate=False)


def fitted(cohort, **settings):
    return job(cohort, **settings).fit()


def test_forbidden_variables_and_habits_play_no_part(small):
    noise = np.where(np.isin(small.variables, "urine"), small.series[::-1], small.series)
    first, second = (
        fitted(cohort, forbid=["URINE", "age"], habits=False, teacher_share=0.8).terms.features()
        for cohort in (small, replace(small, series=noise))
    )
    assert not {"urine", "age"} & {*first["variable"]} and not {*HABITS} & {*first["summary"]}
    pd.testing.assert_frame_equal(first, second)


def test_a_sign_holds_even_against_the_data(small):
    higher = replace(
        small, series=small.series + 30 * np.isin(small.variables, ["urine", "map", "creatinine"])
    )
    model = fitted(small, raises_risk=["urine", "map", "creatinine"], terms=30).model
    change = apply(model, higher)["risk"] - apply(model, small)["risk"]
    assert change.min() >= -1e-6 and change.max() > 0


def test_a_users_grouping_names_the_concepts(small, tmp_path):
    (tmp_path / "groups.csv").write_text(
        "Variable;Concept\nUrine;renal\ncreatinine;Renal\nmap;shock\n"
    )
    concepts = fitted(small, grouping=tmp_path / "groups.csv").terms.concepts
    members = {concept.name: {term.variable for term in concept.terms} for concept in concepts}
    assert members["renal"] <= {"urine", "creatinine"} and members["shock"] == {"map"}
    assert set(members) == {"renal", "shock", "other"}
    (tmp_path / "groups.csv").write_text("variable,concept\nurine,renal\nlactat,shock\n")
    with pytest.raises(InputError, match=r"row 3.*Did you mean 'lactate'"):
        fitted(small, grouping=tmp_path / "groups.csv")


def test_variables_of_no_known_system_are_grouped_by_what_they_share():
    random = np.random.default_rng(0)
    causes = random.normal(size=(3, 500))
    signals = {f"x{i}": causes[i % 3] + 0.5 * random.normal(size=500) for i in range(9)}
    groups = list(group_variables(signals, {}, 3).items())
    assert len({(int(name[1]) % 3, concept) for name, concept in groups}) == 3
    assert len({concept for _, concept in groups}) == 3


def test_the_overlap_by_hand():
    assert overlap([["a", "b"], ["c"]], [["c"], ["a", "d"]]) == pytest.approx((1 + 1 / 3) / 2)


def test_the_papers_recipe_refits_only_the_head(small):
    paper = job(small, recipe="paper", epochs=2, parsimony=None)
    fit = fit_dense(paper, built(paper.architecture, paper.settings, paper.train))
    dense, last = fit.problem.dense, fit.path("auroc")[-1]
    assert np.count_nonzero(last.kernel) == 12
    np.testing.assert_array_equal(last.kernel[last.kernel != 0], dense.kernel[last.kernel != 0])
    assert not {"minimum", "maximum"} & {*fit.features.table["summary"]}
