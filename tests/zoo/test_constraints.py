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
from clinzoo.training.fitting import fit
from clinzoo.training.plan import make_plan


def fitted(cohort, **settings):
    settings = {"terms": 12, "teacher_share": 0} | settings
    return fit(make_plan("cbm", None, cohort, None, False, settings), validate=False)


def test_forbidden_variables_and_habits_play_no_part(small):
    noise = np.where(np.isin(small.variables, "urine"), small.series[::-1], small.series)
    first, second = (
        fitted(cohort, forbid=["URINE", "age"], habits=False, teacher_share=0.8).tables["concepts"]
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
    terms = fitted(small, grouping=tmp_path / "groups.csv").tables["concepts"]
    members = terms.groupby("concept")["variable"].agg(set).to_dict()
    assert members["renal"] <= {"urine", "creatinine"} and members["shock"] == {"map"}
    assert set(members) == {"renal", "shock", "other"}
    (tmp_path / "groups.csv").write_text("variable,concept\nurine,renal\nlactat,shock\n")
    with pytest.raises(InputError, match=r"row 3.*Did you mean 'lactate'"):
        fitted(small, grouping=tmp_path / "groups.csv")


def test_variables_of_no_known_system_are_grouped_by_what_they_share():
    random = np.random.default_rng(0)
    causes = random.normal(size=(3, 500))
    signals = {f"x{i}": causes[i % 3] + 0.5 * random.normal(size=500) for i in range(9)}
    groups = list(group_variables(signals, 3).items())
    assert len({(int(name[1]) % 3, concept) for name, concept in groups}) == 3
    assert len({concept for _, concept in groups}) == 3


def test_the_overlap_by_hand():
    assert overlap([["a", "b"], ["c"]], [["c"], ["a", "d"]]) == pytest.approx((1 + 1 / 3) / 2)


def test_the_papers_recipe_refits_only_the_head(small):
    encoder = fitted(small, recipe="paper", epochs=2).encoder
    dense, last = encoder.problem.dense, encoder.paths["auroc"][-1]
    assert np.count_nonzero(last.kernel) == 12
    np.testing.assert_array_equal(last.kernel[last.kernel != 0], dense.kernel[last.kernel != 0])
    assert not {"minimum", "maximum"} & {*encoder.candidates["summary"]}
