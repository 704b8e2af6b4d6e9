"""The rows of concepts.csv: each term in words, and all that is needed to compute it."""

from typing import Any

import numpy as np
import pandas as pd

from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.datasets.schema import Schema

COLUMNS = [
    *("concept", "variable", "summary", "window_hours", "threshold", "weight"),
    *("description", "unit", "category"),
    *("value_log_offset", "value_center", "value_scale", "softness", "clip"),
    *("term_center", "term_scale"),
]

_WORDS = {
    "mean": "mean {window}",
    "variance": "variance {window}",
    "ever_measured": "measured at all {window}",
    "indicator_mean": "how often measured {window}",
    "indicator_variance": "how unevenly measured {window}",
    "switches": "starts and stops of measuring {window}",
    "first_measured": "time of the first measurement",
    "last_measured": "time of the last measurement",
    "share_above": "share above {threshold} {window}",
    "share_below": "share below {threshold} {window}",
    "slope": "trend {window}",
    "slope_error": "uncertainty of the trend {window}",
    "minimum": "lowest {window}",
    "maximum": "highest {window}",
    "latest": "last value",
    "latest_mask": "measured in the last {step:g} h",
}


def concept_table(model: TermModel, features: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Returns one row a term, in the order of `model.terms()`.

    Args:
        model: The sparse model.
        features: What each row of its kernel is, from `FeatureBank.describe`.
        schema: For units and the length of a step.
    """
    feature, concept = model.terms().T
    table = features.iloc[feature].reset_index(drop=True)
    table["concept"] = [f"concept_{k + 1}" for k in concept] if model.squashed else "risk"
    table["weight"] = model.kernel[feature, concept]
    table["unit"] = [schema.units.get(name, "") for name in table["variable"]]
    table["description"] = [in_words(term, schema.step_hours) for term in table.itertuples()]
    table = table[COLUMNS]
    return table.assign(concept_bias=model.bias[concept]) if model.squashed else table


def with_readout(table: pd.DataFrame, readout: Readout) -> pd.DataFrame:
    """Adds the calibrated head: its weights on the concepts, or without concepts on the terms."""
    if "concept_bias" in table:
        weights = {"concept_weight": readout.weights[pd.factorize(table["concept"])[0]]}
    else:
        weights = {"weight": readout.weights}
    return table.assign(**weights, risk_bias=np.float64(readout.bias))


def in_words(term: Any, step_hours: float) -> str:
    """Returns a row as a clinician would say it: "urine, mean over the last 9 h"."""
    if term.summary == "value":
        return str(term.variable)
    if term.summary == "category":
        return f"{term.variable} is {term.category}"
    words = _WORDS[term.summary].format(
        window=f"over the last {term.window_hours:g} h",
        threshold=f"{term.threshold:g} {term.unit}".strip(),
        step=step_hours,
    )
    return f"{term.variable}, {words}"
