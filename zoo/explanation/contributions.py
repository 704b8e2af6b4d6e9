"""A model of terms explains itself: its sums, taken apart exactly."""

import keras
import numpy as np
import pandas as pd
from scipy.special import expit

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.metrics import Array
from clinzoo.inputs import apply

BASELINE = "baseline"


def contribution_tables(
    model: keras.Model, terms: pd.DataFrame, cohort: Cohort, case: int
) -> dict[str, pd.DataFrame]:
    """Returns "terms", and for a model with concepts "concepts" and "population".

    A concept's terms and baseline sum to its logit, and the concepts and theirs to the risk's.
    """
    scores = apply(keras.Model(model.input, {"terms": model.get_layer("terms").output}), cohort)[
        "terms"
    ]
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
    tables = {"terms": pd.concat([own, baselines], ignore_index=True)}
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


def series_table(cohort: Cohort, case: int, names: list[str]) -> pd.DataFrame:
    """Returns a case's measurements of some variables, each at the middle of its step."""
    hours = (np.arange(cohort.steps) + 0.5) * cohort.step_hours
    values = pd.DataFrame(cohort.series[case], pd.Index(hours, name="hour"), list(cohort.variables))
    long = values[names].melt(var_name="variable", ignore_index=False).dropna().reset_index()
    return long[["variable", "hour", "value"]]


def _histogram(name: str, activations: Array) -> pd.DataFrame:
    cases, edges = np.histogram(activations, 40, (0, 1))
    return pd.DataFrame({"concept": name, "activation_from": edges[:-1], "cases": cases})
