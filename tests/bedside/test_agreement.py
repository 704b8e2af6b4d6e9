"""NumPy, Keras, the signature, DuckDB and PostgreSQL give the same answers and warnings."""

import functools
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
import tensorflow as tf
from sqlglot import exp

from clinzoo.bedside.records import Records, answers_of_duckdb, answers_of_signature, loading_sql
from clinzoo.bedside.reference import binned, expected_answers
from clinzoo.bedside.sql import model_sql
from clinzoo.bedside.sql_text import DIALECTS
from clinzoo.concepts.direct import term_outputs
from clinzoo.concepts.term_model import Concept, Term, TermModel
from clinzoo.concepts.vocabulary import STATIC_SUMMARIES
from clinzoo.inputs import apply
from clinzoo.models.card import card_risk_model
from clinzoo.models.terms import term_risk_model
from clinzoo.runs.signature import Signature
from clinzoo.summaries import SUMMARIES

KINDS = {
    "concepts": {"seed": 0},
    "linear, with text, in steps of 0.1 h": {
        "seed": 1,
        "is_linear": True,
        "has_text": True,
        "step_hours": 0.1,
    },
    "steps of 2 h": {"seed": 2, "step_hours": 2.0, "steps": 5},
    "a card": {"seed": 5, "is_card": True},
    "rolling": {"seed": 6, "rolling": True, "step_hours": 0.5},
    "a table": {"seed": 3, "steps": 0},
}
SERIES = [kind for kind in KINDS if kind != "a table"]


@pytest.fixture(scope="module")
def case(made_up):
    @functools.cache
    def make(kind):
        model, intake, records = made_up(**KINDS[kind])

        def outputs(cohort):
            return term_outputs(model, intake.schema, cohort.inputs)

        return model, intake, records, expected_answers(records, intake, outputs)

    return make


def assert_agree(found, expected):
    assert len(found) == len(expected)
    found = found.set_index("stay_id").loc[expected["stay_id"]]
    np.testing.assert_allclose(found["risk"].astype(float), expected["risk"], atol=1e-5, rtol=0)
    assert found["warning"].tolist() == expected["warning"].tolist()


def signature_of(serve, intake):
    signature = Signature(intake, serve)
    graph = tf.function(signature.answer, input_signature=[signature.specs], autograph=False)
    return lambda **inputs: graph(inputs)


def test_the_made_up_cases_have_every_term_and_every_warning(case):
    model, _, _, expected = case("linear, with text, in steps of 0.1 h")
    assert {term.summary for term in model.terms} == {*SUMMARIES, *STATIC_SUMMARIES}
    assert expected["risk"].between(0.02, 0.98).mean() > 0.8 and expected["risk"].std() > 0.1
    warnings = " | ".join(w for kind in KINDS for w in case(kind)[3]["warning"]) + " |"
    for words in (
        *("no data |", "no data that", "data end at 0.", "data begin", "data past", "no value"),
        *("far outside", " more", "names: 2", "level: O₂", "level: ward", "no risk"),
        *("implausible values: lactate", "implausible values: age"),
    ):
        assert words in warnings


@pytest.mark.parametrize("kind", KINDS)
def test_numpy_gives_the_outputs_of_keras(case, kind):
    model, intake, records, _ = case(kind)
    cohort = binned(records, intake)[0]
    found = term_outputs(model, intake.schema, cohort.inputs)
    network = (card_risk_model if model.is_card else term_risk_model)(model, intake.schema)
    expected = apply(network.for_serving(), cohort)
    assert found.keys() == expected.keys()
    for name in found:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_duckdb(case, kind):
    model, intake, records, expected = case(kind)
    assert_agree(answers_of_duckdb(model_sql(model, intake, "duckdb"), records), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_postgresql(case, kind, on_postgres):
    model, intake, records, expected = case(kind)
    assert_agree(on_postgres(model_sql(model, intake, "postgres"), loading_sql(records)), expected)


@pytest.mark.parametrize("kind", SERIES)
def test_the_signature(case, kind):
    model, intake, records, expected = case(kind)

    def serve(inputs):  # NumPy stands in for Keras, which would take longer to trace.
        def risk(series, static):
            return term_outputs(model, intake.schema, {"series": series, "static": static})["risk"]

        return {"risk": tf.numpy_function(risk, [inputs["series"], inputs["static"]], tf.float32)}

    found = pd.DataFrame(answers_of_signature(signature_of(serve, intake), records))
    assert_agree(found.assign(stay_id=records.stays["stay_id"]), expected)
    counts = expected["warning"].str.extract(r"unknown names: (\d)")[0].fillna("0").astype(int)
    assert found["unknown_names"].tolist() == counts.tolist()


def test_steps_and_risks_worked_by_hand(case):
    intake = case("concepts")[1]
    term = Term(variable="urine", summary="mean", window_hours=8, weight=1, value_scale=100)
    model = TermModel((Concept("risk", (term,)),), 0.0, is_linear=True)
    intake = replace(intake, used=["urine"])
    start = pd.Timestamp("2031-01-01 06:30")
    stays = pd.DataFrame({"stay_id": ["a"], "start": start, "as_of": start + pd.Timedelta("7.5h")})
    # The first step sums to 100 and the second to 300. The other values do not count.
    rows = {"-1s": 900, "0s": 40, "59min": 60, "60min": 300, "2h": 3001, "3h": None, "7.5h": 900}
    times = start + pd.to_timedelta([*rows])
    values = np.array([*rows.values()], float)
    events = pd.DataFrame({"stay_id": "a", "time": times, "variable": "urine", "value": values})
    found = answers_of_duckdb(model_sql(model, intake, "duckdb"), Records(stays, events))
    assert found["risk"].item() == pytest.approx(1 / (1 + np.exp(-2)))
    assert found["warning"].item() == "incomplete window: data end at 2 of 8 h"


def test_a_faulty_stay_gets_no_risk_and_an_endless_value_is_left_out(case, on_postgres):
    model, intake, records, expected = case("concepts")
    ids = expected.loc[expected["risk"].notna(), "stay_id"].tolist()[:4]
    ids = [name.replace("'", "''") for name in ids]
    changes = f"""
        INSERT INTO stays SELECT * FROM stays WHERE stay_id = '{ids[0]}';
        UPDATE stays SET start = NULL WHERE stay_id = '{ids[1]}';
        UPDATE stays SET stay_id = NULL WHERE stay_id = '{ids[2]}';
        INSERT INTO observations SELECT stay_id, start, 'weight', CAST(odd AS DOUBLE PRECISION)
        FROM stays, (VALUES ('NaN'), ('Infinity'), ('1e300')) AS t(odd);"""
    loading = loading_sql(records) + changes
    with duckdb.connect() as connection:
        of_duckdb = connection.execute(loading + model_sql(model, intake, "duckdb")).df()
    for found in (of_duckdb, on_postgres(model_sql(model, intake, "postgres"), loading)):
        is_faulty = found["warning"].str.contains("missing|repeats")
        assert is_faulty.sum() == 4 and found.loc[is_faulty, "risk"].isna().all()
        sound = found[~is_faulty]
        assert_agree(sound, expected[expected["stay_id"].isin(sound["stay_id"])])


def test_the_signature_refuses_what_it_would_misread(case):
    serve = signature_of(lambda inputs: {"risk": inputs["static"][:, 0]}, case("concepts")[1])
    good = {
        "variables": ["urine", "line"],
        "times": [1.0, 2.0],
        "values": [30.0, 99.0],
        "now": 8.0,
        "static_names": ["age", "Weight"],
        "static_values": ["50", "70"],
    }
    answer = serve(**good)
    assert answer["risk"] == 50 and answer["unknown_names"] == 1
    for wrong in (
        {"values": [30.0]},
        {"static_names": ["age", "age"]},
        {"static_values": ["50"]},
        {"static_values": ["50,5", "70"]},
        {"now": np.nan},
    ):
        with pytest.raises(tf.errors.InvalidArgumentError):
            serve(**good | wrong)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_is_one_select_in_which_names_stay_text(case, dialect):
    model, intake, _, _ = case("linear, with text, in steps of 0.1 h")
    concept = replace(case("concepts")[0].concepts[0], terms=tuple(model.terms))
    model = TermModel((concept,), 0.0)
    query = model_sql(model, intake, dialect, ["outcome\n; DROP TABLE stays"])
    (statement,) = sqlglot.parse(query, read=dialect)
    assert isinstance(statement, exp.Select)
    assert statement.named_selects == ["stay_id", "risk", "warning"]
    texts = {node.name for node in statement.find_all(exp.Literal, exp.National, exp.Identifier)}
    (ward, levels), *_ = intake.schema.categories.items()
    assert texts >= {*intake.schema.variables, ward, *levels}
    assert ("UNTESTED" in query) == (dialect not in ("duckdb", "postgres"))
