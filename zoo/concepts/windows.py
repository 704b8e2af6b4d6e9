"""The terms that gradient descent starts from, and the terms that it ends with."""

import numpy as np
import pandas as pd

from clinzoo.concepts.calculator import Calculator, static_rows
from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import (
    DENSE_WORDS,
    KEYS,
    SHARES,
    SHARP,
    STATIC_SUMMARIES,
    THRESHOLDED,
)
from clinzoo.datasets.schema import Schema
from clinzoo.layers import SoftWindowSummary
from clinzoo.layers.summaries import PAPER_SUMMARIES
from clinzoo.runtime.errors import InputError
from clinzoo.settings.terms import GradientSettings

LEARNED = ["window_hours", "threshold"]

_IN_PAPER = (*PAPER_SUMMARIES, "latest", "latest_mask")


def every_term(schema: Schema, settings: GradientSettings) -> pd.DataFrame:
    """Returns each summary of each variable, and the statics, where the settings allow them."""
    summaries = _IN_PAPER if settings.as_in_paper else DENSE_WORDS
    pairs = [(variable, summary) for summary in summaries for variable in schema.variables]
    series = pd.DataFrame(pairs, columns=["variable", "summary"]).reindex(columns=KEYS)
    terms = pd.concat([series, static_rows(schema)], ignore_index=True)
    allowed = terms[Constraints.of(settings, schema).allows(terms)]
    if not len(allowed):
        raise InputError("--forbid leaves no term. Leave some variables to learn from.")
    return allowed.reset_index(drop=True)


def learned(summary: SoftWindowSummary | None, terms: pd.DataFrame) -> Floats:
    """Returns each term's window and threshold now, as `[terms, 2]`.

    The layer computes those of the terms that are not statics, in their order.
    """
    values = terms[LEARNED].to_numpy(float, copy=True)
    described = [[row[name] for name in LEARNED] for row in summary.describe()] if summary else []
    values[~terms["summary"].isin(STATIC_SUMMARIES)] = np.reshape(described, (-1, 2))
    return values


def hardened(
    summary: SoftWindowSummary | None, terms: pd.DataFrame, calculator: Calculator
) -> pd.DataFrame:
    """Hardens the layer, and returns the terms with whole windows and thresholds short to print."""
    if summary:
        summary.harden()
    table = terms[KEYS].reset_index(drop=True)
    table[LEARNED] = learned(summary, terms)
    has_threshold = table["summary"].isin(THRESHOLDED)
    pairs = table.loc[has_threshold, ["variable", "threshold"]].to_numpy()
    rounded = [float(calculator.scales[name].short(threshold)) for name, threshold in pairs]
    table.loc[has_threshold, "threshold"] = np.array(rounded)
    is_share = table["summary"].isin(SHARES)
    table.loc[is_share, "softness"] = table.loc[is_share, "softness"].fillna(SHARP)
    return table
