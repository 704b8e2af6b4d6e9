"""The rows of concepts.csv: each term in words, and all that is needed to compute it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from clinzoo.concepts.organs import suggested_names
from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.concepts.vocabulary import in_words
from clinzoo.datasets.schema import Schema

COLUMNS = [
    *("concept", "variable", "summary", "window_hours", "threshold", "weight"),
    *("description", "unit", "category"),
    *("value_log_offset", "value_center", "value_scale", "softness", "clip"),
    *("term_center", "term_scale"),
]


def concept_table(
    model: TermModel, features: pd.DataFrame, schema: Schema, names: Sequence[str] = ()
) -> pd.DataFrame:
    """Returns one row a term, in the order of `model.terms()`.

    Args:
        model: The sparse model.
        features: What each row of its kernel is, from `Calculator.features`.
        schema: For units and the length of a step.
        names: The concepts' names. Without them, they are named after their organ systems.
    """
    feature, concept = model.terms().T
    table = features.iloc[feature].reset_index(drop=True)
    table["concept"], table["weight"] = concept, model.kernel[feature, concept]
    table["unit"] = [schema.units.get(name, "") for name in table["variable"]]
    table["description"] = [in_words(term, schema.step_hours) for term in table.itertuples()]
    if not model.squashed:
        return table[COLUMNS].assign(concept="risk")
    table["concept"] = [names[k] for k in concept] if names else suggested_names(table)
    return table[COLUMNS].assign(concept_bias=model.bias[concept])


def with_readout(table: pd.DataFrame, readout: Readout) -> pd.DataFrame:
    """Adds the calibrated head: its weights on the concepts, or without concepts on the terms."""
    if "concept_bias" in table:
        weights = {"concept_weight": readout.weights[pd.factorize(table["concept"])[0]]}
    else:
        weights = {"weight": readout.weights}
    return table.assign(**weights, risk_bias=np.float64(readout.bias))
