"""The points card."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import clinzoo
from clinzoo import InputError
from clinzoo.concepts.card import LINE
from clinzoo.datasets.sources.simulated_icu import PLANTED, simulate

pytestmark = pytest.mark.usefixtures("without_saved_models")


def by_hand(card, cohort):
    """Adds up card.csv as a nurse would, from the values as they were charted."""
    points = np.zeros(len(cohort), int)
    for band in card.itertuples():
        if band.variable in cohort.static_names:
            values = pd.Series(cohort.static[:, cohort.static_names.index(band.variable)])
        else:
            series = cohort.series[..., cohort.variables.index(band.variable)].astype(float)
            window = pd.DataFrame(series[:, -int(np.nan_to_num(band.window_hours, nan=99)) :])
            values = {
                "latest": window.ffill(axis=1).iloc[:, -1],
                "minimum": window.min(axis=1),
                "maximum": window.max(axis=1),
                "mean": window.mean(axis=1),
                "total": window.sum(axis=1, min_count=1),
            }[band.summary]
        values = values.astype(float).round(4)
        if band.summary == "category":
            inside = values == cohort.categories[band.variable][band.category]
        else:
            inside = values.notna() & ~(values < band.low) & ~(values >= band.high)
        points += band.points * inside.to_numpy()
    return points


@pytest.fixture(scope="module")
def train():
    return simulate(1500, 4)


@pytest.fixture(scope="module")
def run(train, held_out, shared_run):
    quick = {"teacher_share": 0, "use_validation": False}
    return shared_run("card", "score", train, test_data=held_out, terms=6, **quick)


def test_adding_up_the_card_gives_every_test_patients_points_and_risk(run, held_out):
    assert list(run.predictions) == ["id", "label", "risk", "points"]
    points = by_hand(run.table("card"), held_out)
    np.testing.assert_array_equal(run.predictions["points"], points)
    risks = run.table("card_risks").set_index("points")["risk"]
    np.testing.assert_allclose(run.predictions["risk"], risks[points], atol=1e-6)
    np.testing.assert_array_equal(run.predict(held_out)["points"], points)


def test_the_card_is_small_and_finds_what_was_planted(run):
    card = run.table("card")
    assert list(card) == [*LINE, "low", "high", "category", "points"]
    lines = card.groupby(LINE, dropna=False)
    assert lines.ngroups <= 6 and lines.size().max() <= 4 and card["points"].abs().max() <= 8
    assert len({*card["variable"]} & {term.variable for term in PLANTED}) >= 5
    assert run.metrics["test"]["auroc"] > 0.78
    assert "never lowers the points" in (run.folder / "report.html").read_text()


def test_a_worse_value_never_lowers_the_points(run, held_out):
    factors = {"urine": 0.5, "GCS": 0.7, "creatinine": 2, "lactate": 2}
    worse = held_out.series * [factors.get(name, 1) for name in held_out.variables]
    change = run.predict(replace(held_out, series=worse))["points"] - run.predictions["points"]
    assert change.min() >= 0 and change.max() > 0


def test_an_edited_card_keeps_its_points_and_is_explained(run, train, held_out, tmp_path):
    (tmp_path / "card.csv").write_text(
        "Variable;Summary;Window_hours;Low;High;Category;Points\n"
        "urine;total;8;;400;;5\nurine;total;8;400;600;;2\ncreatinine;latest;;0,9;1,3;;1\n"
        "gender;category;;;;male;-1\nGCS;minimum;12;12;;;1\n"
    )
    data = {"data": train, "test_data": held_out}
    new = clinzoo.edit(run, tmp_path / "card.csv", out=tmp_path / "new", **data)
    assert new.table("card")["points"].tolist() == [5, 2, 0, 0, 1, 0, -1, 0, 1]
    np.testing.assert_array_equal(new.predictions["points"], by_hand(new.table("card"), held_out))
    assert new.predictions["risk"].mean() == pytest.approx(held_out.label.mean(), abs=0.05)
    assert (
        "can lower the points: creatinine, last value; GCS"
        in (new.folder / "report.html").read_text()
    )
    case = new.predictions.iloc[:30].nlargest(1, "points").iloc[0]
    why = clinzoo.explain(new, case["id"], data=held_out.take(slice(30)), out=tmp_path / "why")
    steps = why.tables["steps"]
    assert steps["points"].sum() == case["points"]
    assert steps["risk_after"].iloc[-1] == pytest.approx(case["risk"], abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("hr,latest,,,60,,1\nhr,latest,,50,70,,1", "row 3.*overlap"),
        ("hr,latest,,,60,,1.5", "whole number"),
        ("hr,slope,6,,60,,1", "not on a card"),
        ("hr,latest,,70,60,,1", "below `high`"),
        ("hr,latest,,,60,,0", "every band has 0 points"),
    ],
)
def test_a_bad_band_is_refused(run, tmp_path, rows, message):
    (tmp_path / "card.csv").write_text(f"{','.join(run.table('card'))}\n{rows}\n")
    with pytest.raises(InputError, match=message):
        clinzoo.edit(run, tmp_path / "card.csv", out=tmp_path / "new")
