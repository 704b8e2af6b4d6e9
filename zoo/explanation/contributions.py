"""A model of terms explains itself: its sums, taken apart exactly."""

import keras
import numpy as np
import pandas as pd
from scipy.special import expit

from clinzoo.concepts.card import lines_of, risk_by_points
from clinzoo.concepts.clinical_words import percent, said_of_case
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.evaluation.metrics import Array
from clinzoo.models.card import line_values
from clinzoo.models.term_reader import TermReader
from clinzoo.models.terms import term_scores

BASELINE = "baseline"


def contribution_tables(
    model: keras.Model, terms: pd.DataFrame, schema: Schema, cohort: Cohort, case: int
) -> dict[str, pd.DataFrame]:
    """Returns "steps" and "terms", and for a model with concepts "concepts" and "population".

    A concept's terms and baseline sum to its logit, and the concepts and theirs to the risk's.
    """
    scores = term_scores(model, cohort)
    parts = scores.astype(float) * terms["weight"].to_numpy()
    own = terms[
        ["concept", "description", "variable", "summary", "window_hours", "threshold", "weight"]
    ]
    own = own.assign(z_score=scores[case], contribution=parts[case])
    heads = terms.groupby("concept", sort=False).first()
    biases = heads.get("concept_bias", heads["risk_bias"])
    baselines = pd.DataFrame(
        {"concept": heads.index, "description": BASELINE, "contribution": biases.to_numpy()}
    )
    steps = _card_steps if "points" in terms else _steps
    tables = {
        "steps": steps(terms, schema, cohort.take([case]), scores[case].astype(float)),
        "terms": pd.concat([own, baselines], ignore_index=True),
    }
    if "concept_bias" not in terms:
        return tables
    logits = parts @ np.eye(len(heads))[pd.factorize(terms["concept"])[0]] + biases.to_numpy()
    activations, weights = expit(logits), heads["concept_weight"].to_numpy()
    concepts = pd.DataFrame(
        {
            "concept": heads.index,
            "logit": logits[case],
            "activation": activations[case],
            "percentile": 100 * np.mean(activations < activations[case], axis=0),
            "weight": weights,
            "contribution": weights * activations[case],
            "against_mean": weights * (activations[case] - activations.mean(axis=0)),
        }
    )
    baseline = pd.DataFrame({"concept": [BASELINE], "contribution": heads["risk_bias"].iloc[0]})
    return tables | {
        "concepts": pd.concat([concepts, baseline], ignore_index=True),
        "population": pd.concat(
            _histogram(*pair) for pair in zip(heads.index, activations.T, strict=True)
        ),
    }


def _steps(terms: pd.DataFrame, schema: Schema, case: Cohort, scores: Array) -> pd.DataFrame:
    """Goes from the average patient's risk to the case's, one finding at a time.

    Each step starts where the last one ended, so the steps sum exactly. The findings that would
    move the average patient's risk most come first.
    """
    reader = TermReader(terms, schema)
    values = reader.measurements(case)[0]
    rows = terms.assign(unit=terms["unit"].astype("str").fillna("")).itertuples()
    findings = [said_of_case(row, value, schema) for row, value in zip(rows, values, strict=True)]
    steps = terms[["concept", "variable"]].assign(value=values, finding=findings)
    steps = steps.drop_duplicates("finding")
    # Terms that read the same value, against different thresholds, make one step.
    parts = scores * (steps[["finding"]].to_numpy() == np.array(findings))
    alone = reader.risks(parts) - reader.risks(np.zeros((1, len(terms))))
    order = np.argsort(-np.abs(alone), kind="stable")
    so_far = np.cumsum([0 * scores, *parts[order]], axis=0)
    return _with_risks(steps.iloc[order], reader.risks(so_far))


def _card_steps(bands: pd.DataFrame, schema: Schema, case: Cohort, holds: Array) -> pd.DataFrame:
    """Goes from the risk of no points to the case's, one line of the card at a time."""
    lines = pd.concat([line[:1] for line in lines_of(bands)])
    points = np.array([own["points"] @ holds[own.index] for own in lines_of(bands)])
    values = line_values(lines, schema, case)[0]
    rows = lines.assign(unit=lines["unit"].astype("str").fillna(""), category=None)
    findings = [
        f"{said_of_case(row, value, schema)}, {count:g} point{'s' * bool(abs(count) != 1)}"
        for row, value, count in zip(rows.itertuples(), values, points, strict=True)
    ]
    steps = lines[["concept", "variable"]].assign(value=values, finding=findings, points=points)
    steps = steps.sort_values("points", key=abs, ascending=False, kind="stable")
    risks = risk_by_points(bands).set_index("points")["risk"]
    return _with_risks(steps, risks.loc[[0, *steps["points"].cumsum()]].to_numpy())


def _with_risks(steps: pd.DataFrame, risks: Array) -> pd.DataFrame:
    """Gives each step the risk before and after it, and says both in a sentence."""
    effects = list(map(_effect, risks[:-1], risks[1:]))
    steps = steps.assign(risk_before=risks[:-1], risk_after=risks[1:])
    return steps.assign(sentence=steps["finding"] + ": " + effects).reset_index(drop=True)


def _effect(before: float, after: float) -> str:
    start, end = percent(before), percent(after)
    if start == end:
        return f"leaves the risk at {end}"
    return f"{'raises' if after > before else 'lowers'} the risk from {start} to {end}"


def series_table(cohort: Cohort, case: int, names: list[str]) -> pd.DataFrame:
    """Returns a case's measurements of some variables, each at the middle of its step."""
    hours = (np.arange(cohort.steps) + 0.5) * cohort.step_hours
    values = pd.DataFrame(cohort.series[case], pd.Index(hours, name="hour"), list(cohort.variables))
    long = values[names].melt(var_name="variable", ignore_index=False).dropna().reset_index()
    return long[["variable", "hour", "value"]]


def _histogram(name: str, activations: Array) -> pd.DataFrame:
    cases, edges = np.histogram(activations, 40, (0, 1))
    return pd.DataFrame({"concept": name, "activation_from": edges[:-1], "cases": cases})
