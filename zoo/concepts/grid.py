"""The terms that the search starts from, and those near a term that it has chosen."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.rounding import nearest_window, round_values, round_windows
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import (
    DENSE_WORDS,
    GRADUAL,
    KEYS,
    LEVEL_WORDS,
    PLAIN_HABITS,
    SHARES,
    SHARP,
    SIDES,
    STATIC_THRESHOLDED,
    STRICT,
    THRESHOLDED,
    WINDOWED,
    WORDS,
)
from clinzoo.datasets.meanings import LEVEL_MARK

# A summary is tried over the whole stay, or else over its last half, quarter and so on.
_DIVISORS = {
    "mean": (1, 2, 4, 8),
    **dict.fromkeys(("slope", "minimum", "maximum"), (1, 2)),
    "total": (1, 2, 4),
    "change": (2, 8),
    **dict.fromkeys(("maximum_above", "minimum_below"), (2,)),
}
# The quantiles at which thresholds start, counted from the side that the summary sees.
_SHARE_QUANTILES = (0.05, 0.15, 0.3, 0.5)
_EXCESS_QUANTILES = (0.1, 0.25, 0.5)
_WINDOW_FACTORS = (0.5, 0.75, 0.88, 1.12, 1.33, 2)
_THRESHOLD_SHIFTS = (-0.3, -0.1, 0.1, 0.3)
_ROUND_SHIFTS = np.array([-2, -1, 1, 2])
_LEAST_SHARE = 0.02

Row = tuple[str, str, float, float, float]


class Grid:
    """Lists the terms of the paper's kind, with any window of whole steps and any threshold."""

    sharpest = SHARP

    def __init__(self, calculator: Calculator, gradual: bool) -> None:
        self.calculator, self.schema = calculator, calculator.schema
        self.edge = GRADUAL if gradual else self.sharpest

    def start(self) -> pd.DataFrame:
        """Returns a few dozen terms for each variable that was ever measured, and the statics."""
        rows: list[Row] = []
        for at, name in enumerate(self.schema.variables):
            values = self.calculator.series[..., at]
            if len(values := values[~np.isnan(values)]):
                rows += self._first_terms(name, values)
        series = self._sensible(rows)
        steps = pd.DataFrame(self._static_steps(), columns=["variable", "summary", "threshold"])
        steps = steps.astype({"threshold": float}).drop_duplicates().reindex(columns=KEYS)
        return pd.concat([series, self.calculator.statics, steps], ignore_index=True)

    def near(self, terms: pd.DataFrame) -> pd.DataFrame:
        """Returns each term with another window, or another threshold, or with a sharp edge."""
        rows: list[Row] = []
        for name, summary, window, threshold, edge in terms[KEYS[:5]].to_numpy():
            if summary in WINDOWED:
                rows += [(name, summary, h, threshold, edge) for h in self._windows_near(window)]
            if summary in THRESHOLDED:
                levels = (threshold, *self._thresholds_near(name, threshold))
                edges = (edge, self.sharpest) if summary in SHARES else (edge,)
                rows += [(name, summary, window, t, e) for t in levels for e in edges]
        return self._sensible(rows)

    def rounded(self, terms: pd.DataFrame) -> pd.DataFrame:
        """Returns hardened terms with the nearest windows and thresholds that this grid has."""
        return terms

    def is_extreme(self, terms: pd.DataFrame) -> NDArray[np.bool_]:
        """Says which terms have a threshold that next to no value passes, such as GCS above 15."""
        ranges = self.schema.ranges["series"]
        usual = np.reshape([ranges.get(name, (0, 0)) for name in terms["variable"]], (-1, 2))
        side = terms["summary"].map(SIDES).where(terms["summary"].isin(THRESHOLDED))
        below = (side < 0) & (terms["threshold"] <= usual[:, 0])
        above = (side > 0) & (terms["threshold"] >= usual[:, 1])
        return (below | above).to_numpy()

    def _first_terms(self, name: str, values: Floats) -> Iterator[Row]:
        quantiles = sorted({*_SHARE_QUANTILES, *_EXCESS_QUANTILES})
        levels = {
            side: dict(zip(quantiles, self._thresholds(name, np.quantile(values, at)), strict=True))
            for side, at in ((-1, quantiles), (1, np.subtract(1, quantiles)))
        }
        for summary in self._summaries(name):
            thresholds, edge = [np.nan], self._edge(name) if summary in SHARES else np.nan
            if summary in THRESHOLDED:
                own = _SHARE_QUANTILES if summary in SHARES else _EXCESS_QUANTILES
                thresholds = [levels[SIDES[summary]][quantile] for quantile in own]
                thresholds += self._normal_limits(name, SIDES[summary])
            for divisor in _DIVISORS.get(summary, (1,)):
                window = self._window(divisor) if summary in WINDOWED else np.nan
                yield from ((name, summary, window, level, edge) for level in thresholds)

    def _static_steps(self) -> Iterator[tuple[str, str, float]]:
        """Whether each static with gaps is known, and each number beside its deciles."""
        for name, values in zip(
            self.schema.static_names, self.calculator.train.static.T, strict=True
        ):
            known = values[~np.isnan(values)]
            if _LEAST_SHARE < len(known) / len(values) < 1 - _LEAST_SHARE:
                yield name, "known", np.nan
            if name not in self.schema.categories and len(np.unique(known)) > 2:
                deciles = np.quantile(known, np.arange(1, 10) / 10, method="lower")
                yield from self._static_thresholds(name, known, deciles)

    def _sensible(self, rows: list[Row]) -> pd.DataFrame:
        """Returns each term once, without those of an extreme threshold."""
        table = pd.DataFrame(rows, columns=KEYS[:5]).drop_duplicates().reindex(columns=KEYS)
        table = table.astype(dict.fromkeys(KEYS[2:5], float))
        return table[~self.is_extreme(table)]

    def _summaries(self, name: str) -> Iterable[str]:
        return DENSE_WORDS

    def _edge(self, name: str) -> float:
        return self.edge

    def _normal_limits(self, name: str, side: int) -> list[float]:
        return []

    def _window(self, divisor: int) -> float:
        return max(round(self.schema.steps / divisor), 1) * self.schema.step_hours

    def _windows_near(self, hours: float) -> Floats:
        steps = np.round(np.multiply(_WINDOW_FACTORS, hours / self.schema.step_hours))
        return np.clip(steps, 1, self.schema.steps) * self.schema.step_hours

    def _thresholds(self, name: str, values: ArrayLike) -> Floats:
        return self.calculator.scales[name].short(values)

    def _thresholds_near(self, name: str, threshold: float) -> Floats:
        scale = self.calculator.scales[name]
        return scale.short(scale.to_clinical(scale.score(threshold) + np.array(_THRESHOLD_SHIFTS)))

    def _static_thresholds(
        self, name: str, values: Floats, deciles: Floats
    ) -> Iterable[tuple[str, str, Any]]:
        return [(name, "above", float(f"{decile:.3g}")) for decile in deciles]


class PlainGrid(Grid):
    """Adds the terms that clinicians use, and has round windows and thresholds alone."""

    sharpest = STRICT

    def __init__(self, calculator: Calculator, gradual: bool, plausible: bool) -> None:
        """If `plausible`, a threshold faces the side on which its variable is worse."""
        super().__init__(calculator, gradual)
        self.plausible = plausible
        self.windows = round_windows(self.schema)

    def rounded(self, terms: pd.DataFrame) -> pd.DataFrame:
        rounded, has_window = terms.copy(), terms["window_hours"].notna()
        hours = terms.loc[has_window, "window_hours"]
        rounded.loc[has_window, "window_hours"] = nearest_window(hours, self.windows)
        for row, term in terms[terms["summary"].isin(THRESHOLDED)].iterrows():
            rounded.loc[row, "threshold"] = self._thresholds(term["variable"], term["threshold"])
        return rounded

    def is_extreme(self, terms: pd.DataFrame) -> NDArray[np.bool_]:
        """A threshold that every normal value passes is extreme too, as "PaO2/FiO2 below 600" is.

        Such a term would say little more than that its variable was measured.
        """
        meanings = {name: self.schema.meaning(name) for name in terms["variable"].unique()}
        known = {name: m for name, m in meanings.items() if m and self.plausible and not m.summed}
        low = terms["variable"].map({name: own.normal_low for name, own in known.items()})
        high = terms["variable"].map({name: own.normal_high for name, own in known.items()})
        side, threshold = terms["summary"].map(SIDES), terms["threshold"]
        is_passed = np.where(
            side == 1, threshold < low.astype(float), threshold > high.astype(float)
        )
        return super().is_extreme(terms) | is_passed

    def _summaries(self, name: str) -> Iterable[str]:
        if LEVEL_MARK in name:
            return [summary for summary in WORDS if summary in (*LEVEL_WORDS, *PLAIN_HABITS)]
        meaning = self.schema.meaning(name)
        left_out = [] if meaning and meaning.summed else ["total"]
        if self.plausible and meaning and meaning.worse in ("high", "low"):
            better = -1 if meaning.worse == "high" else 1
            left_out += [summary for summary, side in SIDES.items() if side == better]
        return [summary for summary in WORDS if summary not in left_out]

    def _edge(self, name: str) -> float:
        # Where both sides are worse, only a strict threshold is plausible.
        meaning = self.schema.meaning(name)
        return STRICT if self.plausible and meaning and meaning.worse == "both" else self.edge

    def _normal_limits(self, name: str, side: int) -> list[float]:
        """Where the normal range ends is a threshold that every clinician knows."""
        meaning = self.schema.meaning(name)
        if meaning is None or meaning.summed:
            return []
        limit = meaning.normal_high if side > 0 else meaning.normal_low
        # In another unit than the table's, the limit is no round number.
        return [limit] if limit == float(f"{limit:.3g}") else []

    def _window(self, divisor: int) -> float:
        return float(nearest_window(super()._window(divisor), self.windows))

    def _windows_near(self, hours: float) -> Floats:
        places = np.abs(self.windows - hours).argmin() + _ROUND_SHIFTS
        return self.windows[np.clip(places, 0, len(self.windows) - 1)]

    def _thresholds(self, name: str, values: ArrayLike) -> Floats:
        return round_values(values, self.calculator.scales[name].spread(values))

    def _thresholds_near(self, name: str, threshold: float) -> Floats:
        spread = self.calculator.scales[name].spread(threshold)
        return self._thresholds(name, round_values(threshold, spread, _ROUND_SHIFTS))

    def _static_thresholds(
        self, name: str, values: Floats, deciles: Floats
    ) -> Iterable[tuple[str, str, Any]]:
        # The deciles' range is that of 2.56 standard deviations, and a long tail hardly moves it.
        spread = (deciles[-1] - deciles[0]) / 2.56 or values.std()
        levels = [t for t in round_values(deciles, spread) if values.min() <= t < values.max()]
        return [(name, summary, level) for summary in STATIC_THRESHOLDED for level in levels]
