"""The terms that the search starts from, and those near a term that it has chosen."""

import numpy as np
import pandas as pd

from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.vocabulary import KEYS, SHARP, THRESHOLDED, WINDOWED, WORDS

# Every summary is tried over the whole stay, and these over its last half, quarter or eighth too.
_SHORTER = {"mean": (2, 4, 8), "slope": (2,), "minimum": (2,), "maximum": (2,)}
_QUANTILES = {"share_below": (0.05, 0.15, 0.3, 0.5), "share_above": (0.5, 0.7, 0.85, 0.95)}
_WINDOW_FACTORS = (0.5, 0.75, 0.88, 1.12, 1.33, 2)
_THRESHOLD_SHIFTS = (-0.3, -0.1, 0.1, 0.3)
_LEAST_SHARE = 0.02


Row = tuple[str, str, float, float, float]


def starting_grid(calculator: Calculator, softness: float) -> pd.DataFrame:
    """Returns some 28 terms for each variable that was ever measured, and the statics."""
    schema, rows = calculator.schema, []
    known = [column[~np.isnan(column)] for column in np.moveaxis(calculator.train.series, -1, 0)]
    seen = [at for at, values in enumerate(known) if len(values)]
    for summary in WORDS:
        levels, edge = np.full((1, len(known)), np.nan), np.nan
        if summary in THRESHOLDED:
            quantiles = [np.quantile(v if len(v) else 0, _QUANTILES[summary]) for v in known]
            levels, edge = calculator.rounded(calculator.scores(np.transpose(quantiles))), softness
        for divisor in (1, *_SHORTER.get(summary, ())):
            hours = max(round(schema.steps / divisor), 1) * schema.step_hours
            window = hours if summary in WINDOWED else np.nan
            rows += [
                (schema.variables[at], summary, window, t[at], edge) for t in levels for at in seen
            ]
    return pd.concat(
        [_sensible(rows, calculator), calculator.statics, _steps(calculator)], ignore_index=True
    )


def _steps(calculator: Calculator) -> pd.DataFrame:
    """Whether each static with gaps is known, and whether each number is above its deciles."""
    schema, rows = calculator.schema, []
    for name, values in zip(schema.static_names, calculator.train.static.T, strict=True):
        known = values[~np.isnan(values)]
        if _LEAST_SHARE < len(known) / len(values) < 1 - _LEAST_SHARE:
            rows.append((name, "known", np.nan))
        if name not in schema.categories and len(np.unique(known)) > 2:
            deciles = np.quantile(known, np.arange(1, 10) / 10, method="lower")
            rows += [(name, "above", float(f"{decile:.3g}")) for decile in deciles]
    table = pd.DataFrame(rows, columns=["variable", "summary", "threshold"])
    return table.astype({"threshold": float}).drop_duplicates().reindex(columns=KEYS)


def neighbours(terms: pd.DataFrame, calculator: Calculator) -> pd.DataFrame:
    """Returns each term with another window, or another threshold, or with a sharp edge."""
    schema = calculator.schema
    rows: list[Row] = []
    for name, summary, window, threshold, edge in terms[KEYS[:5]].to_numpy():
        if summary in WINDOWED:
            steps = np.round(np.multiply(_WINDOW_FACTORS, window / schema.step_hours))
            windows = np.clip(steps, 1, schema.steps) * schema.step_hours
            rows += [(name, summary, hours, threshold, edge) for hours in windows]
        if summary in THRESHOLDED:
            scores = calculator.scores(np.full((1, len(schema.variables)), threshold))
            levels = calculator.rounded(scores + np.array(_THRESHOLD_SHIFTS)[:, None])
            own = (threshold, *levels[:, schema.variables.index(name)])
            rows += [(name, summary, window, t, e) for t in own for e in (edge, SHARP)]
    return _sensible(rows, calculator)


def _sensible(rows: list[Row], calculator: Calculator) -> pd.DataFrame:
    """Each term once, and no threshold that next to no value passes, such as GCS above 15."""
    table = pd.DataFrame(rows, columns=KEYS[:5]).drop_duplicates().reindex(columns=KEYS)
    ranges = calculator.schema.ranges["series"]
    usual = np.reshape([ranges.get(name, (0, 0)) for name in table["variable"]], (-1, 2))
    beyond = (table["summary"] == "share_below") & (table["threshold"] <= usual[:, 0])
    beyond |= (table["summary"] == "share_above") & (table["threshold"] >= usual[:, 1])
    return table[~beyond]
