"""The steps that a card may be made of, and which cases each counts for."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from clinzoo.concepts.card import CARD_SUMMARIES, LINE
from clinzoo.concepts.rounding import nearest_window, round_values, round_windows
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import WINDOWED
from clinzoo.datasets.meanings import LEVEL_MARK
from clinzoo.datasets.schema import Schema
from clinzoo.summaries import lowered

_DIVISORS = (1, 2, 8)
_QUANTILES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98])
# A step that counts for a smaller share of the cases is not worth a place on the card.
_LEAST_SHARE = 0.01


def every_line(schema: Schema) -> pd.DataFrame:
    """Returns each plain summary of each variable over a few round windows, and each static."""
    rows: list[tuple[str, str, float]] = []
    for name in schema.variables:
        hours = schema.steps * schema.step_hours / np.array(_DIVISORS)
        windows, meaning = (
            np.unique(nearest_window(hours, round_windows(schema))),
            schema.meaning(name),
        )
        for summary in ("latest", "maximum") if LEVEL_MARK in name else CARD_SUMMARIES:
            if summary != "total" or (meaning and meaning.summed):
                rows += [(name, summary, w) for w in (windows if summary in WINDOWED else [np.nan])]
    for name in schema.static_names:
        rows.append((name, "category" if name in schema.categories else "value", np.nan))
    return pd.DataFrame(rows, columns=LINE)


def every_step(lines: pd.DataFrame, values: Floats, schema: Schema) -> pd.DataFrame:
    """Returns the steps of some lines, given their values `[cases, lines]`.

    Each has the number of its `line`, and a `category` or else a `threshold` and a `side`.
    """
    rows = []
    for number, line in enumerate(lines.to_dict("records")):
        own = line | {"line": number}
        if line["summary"] == "category":
            levels = schema.categories[line["variable"]].items()
            rows += [own | {"category": name, "code": code, "side": 0} for name, code in levels]
        else:
            edges = _edges(values[:, number], LEVEL_MARK in line["variable"])
            rows += [own | {"threshold": edge, "side": side} for edge in edges for side in (1, -1)]
    columns = [*LINE, "line", "threshold", "side", "category", "code"]
    return pd.DataFrame(rows, columns=columns)


def counts_for(steps: pd.DataFrame, values: Floats) -> Iterator[np.ndarray]:
    """Yields for each step whether it counts for each case. None does where a value is missing."""
    for line, threshold, side, code in steps[["line", "threshold", "side", "code"]].to_numpy(float):
        own, edge = values[:, int(line)], lowered(threshold)
        yield own >= edge if side > 0 else own < edge if side < 0 else own == code


def is_common(counts: np.ndarray) -> bool:
    """Says whether a step counts for enough cases, and not for nearly all."""
    return bool(_LEAST_SHARE <= counts.mean() <= 1 - _LEAST_SHARE)


def _edges(values: Floats, is_level: bool) -> Floats:
    known = values[~np.isnan(values)].astype(float)
    if is_level or not len(known):
        return np.array([0.5])
    quantiles = np.quantile(known, _QUANTILES, method="nearest")
    if np.ptp(quantiles) == 0:
        return np.array([float(f"{quantiles[0]:.2g}")])
    spread = (quantiles[-3] - quantiles[2]) / 2.56 or np.ptp(quantiles)
    if quantiles[0] >= 0 and spread > quantiles[5] / 2:
        # With a long tail, round values lie further apart as they grow.
        spread = np.clip(quantiles / 2, spread / 10, spread * 2)
    edges = round_values(quantiles, spread)
    return np.unique(np.ceil(edges) if (known % 1 == 0).all() else edges)
