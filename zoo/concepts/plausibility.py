"""Which terms and signs keep the risk from falling as a value moves further from normal.

Every step from a term to the risk is monotone. So it is enough that each term, times its weight,
never falls when any single value of its variable gets worse.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.derived import formulas_of, with_derived
from clinzoo.concepts.vocabulary import DIRECTIONS, HABITS, SIDES
from clinzoo.datasets.schema import Schema

_WORSE = {"high": 1, "low": -1}


def table_signs(terms: pd.DataFrame, schema: Schema) -> NDArray[np.float64]:
    """Returns the sign that the knowledge table asks of each term's weight.

    It is 0 where either sign will do, and NaN where neither is safe. The schema has any derived
    variables too.
    """
    meanings = {name: schema.meaning(name) for name in terms["variable"].unique()}
    worse = terms["variable"].map({name: m.worse if m else "" for name, m in meanings.items()})
    middle = terms["variable"].map(
        {name: (m.normal_low + m.normal_high) / 2 if m else np.nan for name, m in meanings.items()}
    )
    one_way = worse.map(_WORSE).astype(float)
    is_habit = terms["summary"].isin(HABITS)
    return np.select(
        [
            is_habit & is_event(terms, schema),
            is_habit | (terms["summary"] == "category"),
            one_way.notna(),
            (worse == "both") & middle.notna(),
        ],
        [
            one_way.fillna(0),
            0,
            one_way * terms["summary"].map(DIRECTIONS),
            _two_sided_signs(terms, middle),
        ],
    )


def _two_sided_signs(terms: pd.DataFrame, middle: "pd.Series[float]") -> NDArray[np.float64]:
    """Where both sides are worse, a term may see only one side of the normal range's middle."""
    beyond = terms["threshold"] - middle
    # A soft edge reaches across the middle.
    is_one_sided = (terms["summary"].map(SIDES) * beyond >= 0) & ~(terms["softness"] > 0)
    # A static that is not above a low threshold is low.
    is_low_step = (terms["summary"] == "above") & (beyond < 0)
    return np.select([is_one_sided, is_low_step], [1, -1], np.nan)


def is_event(terms: pd.DataFrame, schema: Schema) -> NDArray[np.bool_]:
    """Says which terms are of a variable that is 1 whenever it is charted, such as ventilation.

    That it was charted is then its value, and no habit of measuring.
    """
    events = [name for name, ends in schema.ranges["series"].items() if list(ends) == [1, 1]]
    return terms["variable"].isin(events).to_numpy()


def implausible(concepts: pd.DataFrame, schema: Schema) -> NDArray[np.bool_]:
    """Says under which rows of a concepts.csv a worse value can lower the risk."""
    signs = table_signs(concepts, with_derived(schema, formulas_of(concepts)))
    effects = (concepts["weight"] * concepts.get("concept_weight", 1)).to_numpy()
    return np.isnan(signs) | (signs * effects < 0)
