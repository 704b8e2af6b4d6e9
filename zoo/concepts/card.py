"""A points card as tables. Nothing here needs Keras.

A *line* is one plain summary of one variable. A *band* is a range of its values, or a category,
with its points. A *step* is an edge between two bands, and the side of it that has more points.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from clinzoo.concepts.vocabulary import PLAIN_SUMMARIES, SIDES

LINE = ["variable", "summary", "window_hours"]
CARD_COLUMNS = [*LINE, "low", "high", "category", "points"]
CARD_SUMMARIES = ("latest", "minimum", "maximum", "mean", "total")

# The summaries that see one side of a threshold, as a step does, by plain summary and side.
_ONE_SIDED = {(plain, SIDES[name]): name for name, plain in PLAIN_SUMMARIES.items()}
_ONE_SIDED |= {("value", 1): "value_above", ("value", -1): "value_below"}


def lines_of(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Returns the rows of each line."""
    return [rows for _, rows in table.groupby(LINE, sort=False, dropna=False)]


def bands_of_steps(steps: pd.DataFrame) -> pd.DataFrame:
    """Returns the bands that have points, given steps with a `threshold`, `side` and `points`."""
    rows = []
    for line in lines_of(steps):
        if line["summary"].iloc[0] == "category":
            rows += line.to_dict("records")
            continue
        for low, high in pairwise([-np.inf, *np.unique(line["threshold"]), np.inf]):
            counts = np.where(line["side"] > 0, low >= line["threshold"], high <= line["threshold"])
            band = {"low": low, "high": high, "points": line["points"][counts].sum()}
            rows.append(line.iloc[0].to_dict() | band)
    bands = pd.DataFrame(rows).reindex(columns=CARD_COLUMNS).replace([-np.inf, np.inf], np.nan)
    return bands[bands["points"] != 0].reset_index(drop=True)


def whole_card(bands: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows of card.csv: each line's bands in order, with those of 0 points too."""
    rows: list[dict[Any, Any]] = []
    for line in lines_of(bands.reindex(columns=CARD_COLUMNS)):
        if line["summary"].iloc[0] == "category":
            rows += line.to_dict("records")
            continue
        starts = line["low"].fillna(-np.inf)
        points = dict(zip(starts, line["points"], strict=True))
        edges = np.unique([-np.inf, *starts, *line["high"].fillna(np.inf), np.inf])
        for low, high in pairwise(edges):
            band = {"low": low, "high": high, "points": points.get(low, 0)}
            rows.append(line.iloc[0].to_dict() | band)
    return pd.DataFrame(rows).replace([-np.inf, np.inf], np.nan).astype({"points": int})


def steps_of_card(card: pd.DataFrame) -> pd.DataFrame:
    """Returns the steps between the bands of a whole card's numbers."""
    rise = card["points"].diff()
    steps = card.assign(threshold=card["low"], side=np.sign(rise))
    return steps[card["low"].notna() & (rise != 0)]


def as_terms(steps: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """Returns terms that move as the steps do, and the sign of the weight that each would have.

    The rules of plausibility, which are about terms, then apply to a card.
    """
    keys = zip(steps["summary"], steps["side"], strict=True)
    one_sided = pd.Series([_ONE_SIDED.get(key) for key in keys], steps.index, object)
    terms = steps.assign(summary=one_sided.fillna(steps["summary"]), softness=np.nan)
    return terms, np.where(one_sided.notna(), 1.0, steps["side"])


def risk_by_points(concepts: pd.DataFrame) -> pd.DataFrame:
    """Returns the `risk` of each total of `points`, from the least to the most."""
    lines = [own["points"] for own in lines_of(concepts)]
    least, most = sum(min(0, *own) for own in lines), sum(max(0, *own) for own in lines)
    first, points = concepts.iloc[0], np.arange(int(least), int(most) + 1)
    logits = first["risk_bias"] + first["weight"] / first["points"] * points
    return pd.DataFrame({"points": points, "risk": expit(logits)})


def card_tables(concepts: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Returns the rows of card.csv and card_risks.csv, if a concepts.csv is that of a card."""
    if "points" not in concepts:
        return {}
    risks = {"card_risks": risk_by_points(concepts)} if "risk_bias" in concepts else {}
    return {"card": whole_card(concepts), **risks}
