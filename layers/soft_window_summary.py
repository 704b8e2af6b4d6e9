"""Summaries of a time series over windows and thresholds that are learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike, NDArray

from clinzoo.layers.standardize import Standardize
from clinzoo.layers.summaries import PAPER_SUMMARIES, SUMMARIES, View, check_names
from clinzoo.layers.tensor import Shape, Tensor
from clinzoo.layers.unit_interval import UnitInterval


@keras.saving.register_keras_serializable(package="clinzoo")
class SoftWindowSummary(keras.layers.Layer):
    """Summarises each variable over its last D steps, with D learned by gradient.

    Step t of T has the weight

        w = sigmoid((t - T + D - 1/2) / window_temperature),  1 <= D <= T

    with one D for each term. A term is one summary of one variable: by default the layer has every
    pair of the two, and with `terms` only those listed. The two shares count values beyond a
    learned threshold, through sigmoid(±(x - threshold) / threshold_temperature).

    After Wu et al. (2022), with these departures: the 1/2, without which a whole D gives half
    weight to one step too many; the variance does not grow with the count; `ever_measured` is 0
    for never; the slope uses measured steps only; and its error is at most 2. An empty window
    gives 0, which for the mean is the training mean.

    Almost no gradient reaches D at a temperature of 0.1. Start near T / 24, lower it with
    `set_temperatures` as training goes on, and end with `harden`. The callback `AnnealWindows`
    does that.

    Args:
        summaries: Which summaries to compute. The default is the paper's twelve. There are also
            `minimum`, `maximum`, `latest` (the last value measured), `latest_mask` (measured in
            the last step), `change` (from before the window) and `total` (its square root). How
            far values pass a threshold is `mean_above`, `mean_below`, `maximum_above`,
            `minimum_below`, `latest_above` and `latest_below`.
        step_hours: The length of a step, for `describe`.
        initial_window: Where windows start, from 0 (the last step) to 1 (every step).
        window_temperature: The first softness of a window's edge, in steps; 0 is hard.
        threshold_temperature: The first softness of a threshold, in standard deviations.
        log_skewed: Whether `adapt` puts variables with a long right tail on a log scale.
        terms: In place of `summaries`, one mapping a term, with `column` (the variable's position)
            and `summary`. It may say where the term's `window_steps` and `threshold` (in clinical
            units) start, and give a share's threshold a fixed `softness`, of which 0 is strict.

    Call arguments:
        series: `[batch, steps, variables]`, NaN where not measured. Raw clinical values after
            `adapt`; without it, values that you have standardised.
        measured: Optional, of the same shape. Cells where it is 0 count as not measured, whatever
            `series` holds there.

    Returns:
        `[batch, terms]`, on the standardised scale, in the order of `describe`.

    Example:
        >>> heart_rate = np.array([[[80.0], [np.nan], [120.0]]])
        >>> layer = SoftWindowSummary(["mean", "slope"], initial_window=1, window_temperature=0)
        >>> ops.convert_to_numpy(layer(heart_rate)).tolist()
        [[100.0, 20.0]]
        >>> terms = [{"column": 0, "summary": "mean", "window_steps": 2}]
        >>> layer = SoftWindowSummary(terms=terms, window_temperature=0)
        >>> ops.convert_to_numpy(layer(heart_rate)).tolist()
        [[120.0]]
    """

    def __init__(
        self,
        summaries: Sequence[str] = PAPER_SUMMARIES,
        step_hours: float = 1.0,
        initial_window: float = 0.5,
        window_temperature: float = 2.0,
        threshold_temperature: float = 0.1,
        log_skewed: bool = False,
        terms: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.summaries = tuple(summaries)
        self.terms = None if terms is None else [dict(term) for term in terms]
        check_names((*self.summaries, *(term["summary"] for term in terms or ())))
        if not self.summaries or len(set(self.summaries)) < len(self.summaries):
            raise ValueError(f"Name at least one summary, each once. Received: {summaries}")
        if not 0 <= initial_window <= 1:
            raise ValueError(f"`initial_window` must be from 0 to 1. Received: {initial_window}")
        _check_temperatures(window_temperature, threshold_temperature)
        self.step_hours = step_hours
        self.initial_window = initial_window
        self.initial_temperatures = (window_temperature, threshold_temperature)
        self.log_skewed = log_skewed

    def build(self, series_shape: Shape) -> None:
        if len(series_shape) != 3 or not (series_shape[1] and series_shape[2]):
            raise ValueError(
                "Expected series of shape [batch, steps, variables] with known steps and "
                f"variables. Received: {series_shape}"
            )
        self.steps, self.n_variables = series_shape[1], series_shape[2]
        self.standardize = Standardize(log_skewed=self.log_skewed, dtype=self.dtype_policy)
        self.standardize.build(series_shape)
        self._table = _term_table(self._all_terms(), self.steps, self.n_variables)
        lengths = self._table["window_steps"][self._table["windowed"]]
        starts = (lengths - 1) / max(self.steps - 1, 1)
        # A window is stored as a share of the series, so that one learning rate suits any length.
        self.reach = self._add_term_weight(
            "reach", np.nan_to_num(starts, nan=self.initial_window), UnitInterval()
        )
        # A threshold is stored in standard deviations, from the one listed or else from the mean.
        thresholded = self._table[self._table["thresholded"]]
        usual = [SUMMARIES[name].initial_threshold for name in thresholded["summary"]]
        self.thresholds = self._add_term_weight(
            "thresholds", np.where(np.isnan(thresholded["threshold"]), usual, 0.0)
        )
        self.temperatures = self.add_weight(
            shape=(2,), initializer="ones", trainable=False, name="temperatures"
        )
        self.set_temperatures(*self.initial_temperatures)

    def _all_terms(self) -> list[dict[str, Any]]:
        if self.terms is not None:
            return self.terms
        columns = range(self.n_variables)
        return [{"column": at, "summary": name} for name in self.summaries for at in columns]

    def _add_term_weight(
        self, name: str, values: NDArray[Any], constraint: Any = None
    ) -> keras.Variable:
        """Adds a weight with one entry a term; without `terms`, as `[summaries, variables]`."""
        values = values.reshape(-1, self.n_variables) if self.terms is None else values
        weight = self.add_weight(
            shape=values.shape,
            initializer="zeros",
            constraint=constraint,
            trainable=bool(values.size),
            name=name,
        )
        weight.assign(values)
        return weight

    def call(self, series: Tensor, measured: Tensor = None) -> Tensor:
        table = self._table
        if not len(table):
            return series[:, 0, :0]
        if measured is not None:
            series = ops.where(ops.cast(measured, "bool"), series, np.nan)
        view = View.of(self.standardize(series))
        values, masks = self._of_variables(view.values), self._of_variables(view.mask)
        if raw := [name for name in values if SUMMARIES[name].reads_raw]:
            amounts = self._of_variables(View.of(series).values)
            values |= {name: amounts[name] for name in raw}
        windows = self._by_summary(self._windows(view.time), "windowed")
        levels = self._by_summary(self._levels(), "thresholded")
        softness = self._by_summary(self._softness(), "thresholded")
        results = []
        for name in values:
            own = View(
                values[name], masks[name], windows.get(name), levels.get(name), softness.get(name)
            )
            results.append(SUMMARIES[name].compute(own))
        places = np.argsort(_grouped(table["summary"])[0])
        return ops.transpose(_rows(ops.concatenate(results, axis=0), places)[..., 0])

    def _of_variables(self, tensor: Tensor) -> dict[str, Tensor]:
        """Gives each summary the rows of its terms' variables."""
        order, spans = _grouped(self._table["summary"])
        columns = self._table["column"][order]
        if all(np.array_equal(columns[span], range(self.n_variables)) for span in spans.values()):
            return dict.fromkeys(spans, tensor)
        rows = _rows(tensor, columns)
        return {name: rows[span] for name, span in spans.items()}

    def _by_summary(self, tensor: Tensor, kind: str) -> dict[str, Tensor]:
        """Gives each summary its rows of a tensor that has one row for each term of a kind."""
        order, spans = _grouped(self._table["summary"][self._table[kind]])
        rows = _rows(tensor, order)
        return {name: rows[span] for name, span in spans.items()}

    def _windows(self, time: Tensor) -> Tensor:
        """Returns each window's weights, `[windows, 1, steps]`."""
        lengths = 1 + (self.steps - 1) * ops.expand_dims(ops.ravel(self.reach), (1, 2))
        inside = time - self.steps + lengths - 0.5
        soft = ops.sigmoid(inside / ops.maximum(self.temperatures[0], 1e-3))
        return ops.where(self.temperatures[0] > 0, soft, ops.cast(inside > 0, soft.dtype))

    def _levels(self) -> Tensor:
        """Returns each threshold as a z-score, `[thresholds, 1, 1]`."""
        levels = ops.ravel(self.thresholds)
        terms = self._table[self._table["thresholded"]]
        if not np.isnan(terms["threshold"]).all():
            # Each row holds one listed threshold in the column of its variable.
            is_own = terms["column"][:, None] == np.arange(self.n_variables)
            listed = np.where(is_own, terms["threshold"][:, None], np.nan)
            scores = self.standardize(ops.convert_to_tensor(listed, self.compute_dtype))
            levels = levels + ops.sum(ops.where(ops.isnan(scores), 0.0, scores), axis=1)
        return ops.expand_dims(levels, (1, 2))

    def _softness(self) -> Tensor:
        """Returns the width of each threshold's edge, `[thresholds, 1, 1]`."""
        fixed = self._table["softness"][self._table["thresholded"], None, None]
        widths = ops.convert_to_tensor(np.nan_to_num(fixed), self.compute_dtype)
        return ops.where(np.isnan(fixed), self.temperatures[1], widths)

    def adapt(self, series: ArrayLike) -> None:
        """Learns each variable's center and scale from training series with NaN for missing."""
        if not self.built:
            self.build(np.shape(series))
        self.standardize.adapt(series)

    def set_temperatures(self, window: float, threshold: float) -> None:
        """Sets the softness of windows (in steps) and thresholds (in standard deviations)."""
        _check_temperatures(window, threshold)
        self.temperatures.assign([window, threshold])

    def harden(self) -> None:
        """Rounds each window to whole steps and makes its edge sharp."""
        self.reach.assign((np.round(self._lengths()) - 1) / max(self.steps - 1, 1))
        self.set_temperatures(0.0, float(self.temperatures.numpy()[1]))

    def describe(self, variables: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """Returns what each output column is, in hours and clinical units.

        One dict a column, with `variable` (its name, or its position if no names are given),
        `summary`, `window_hours` and `threshold`; NaN where a summary has none.
        """
        names = range(self.n_variables) if variables is None else variables
        if len(names) != self.n_variables:
            raise ValueError(f"Expected {self.n_variables} names. Received: {len(names)}")
        table = self._table
        hours, thresholds = np.full((2, len(table)), np.nan)
        hours[table["windowed"]] = self._lengths().ravel() * self.step_hours
        # The rows are the thresholds, and the columns what each would be for each variable.
        clinical = self.standardize.to_clinical(ops.convert_to_numpy(self._levels())[:, 0])
        columns = table["column"][table["thresholded"]]
        thresholds[table["thresholded"]] = clinical[np.arange(len(columns)), columns]
        return [
            {
                "variable": names[term["column"]],
                "summary": str(term["summary"]),
                "window_hours": float(hours[at]),
                "threshold": float(thresholds[at]),
            }
            for at, term in enumerate(table)
        ]

    def _lengths(self) -> NDArray[np.float64]:
        return np.round(1 + (self.steps - 1) * self.reach.numpy().astype(np.float64), 3)

    def compute_output_shape(self, series_shape: Shape) -> Shape:
        every = len(self.summaries) * (series_shape[2] or 0)
        return series_shape[0], every if self.terms is None else len(self.terms)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "summaries": list(self.summaries),
            "step_hours": self.step_hours,
            "initial_window": self.initial_window,
            "window_temperature": self.initial_temperatures[0],
            "threshold_temperature": self.initial_temperatures[1],
            "log_skewed": self.log_skewed,
            "terms": None if self.terms is None else [dict(term) for term in self.terms],
        }


def _term_table(terms: Sequence[Mapping[str, Any]], steps: int, variables: int) -> NDArray[Any]:
    """Checks the terms, and returns them as a record array with NaN for what they leave out."""
    numbers = ("window_steps", "threshold", "softness")
    rows = []
    for term in terms:
        if not (
            term.keys() <= {"column", "summary", *numbers}
            and term.get("column") in range(variables)
            and 1 <= term.get("window_steps", 1) <= steps
            and term.get("softness", 1) >= 0
        ):
            raise ValueError(
                f"A term has a `summary` and a `column` below {variables}. It may have "
                f"`window_steps` from 1 to {steps}, a `threshold`, and a `softness` from 0. "
                f"Received: {dict(term)}"
            )
        summary = SUMMARIES[term["summary"]]
        given = (term.get(name, np.nan) for name in numbers)
        rows.append(
            (term["column"], term["summary"], summary.windowed, summary.thresholded, *given)
        )
    kinds = [("column", int), ("summary", object), ("windowed", bool), ("thresholded", bool)]
    return np.array(rows, [*kinds, *((name, float) for name in numbers)])


def _grouped(summaries: NDArray[Any]) -> tuple[NDArray[np.intp], dict[str, slice]]:
    """Returns the order that puts the terms of one summary together, and each summary's span."""
    names = list(dict.fromkeys(summaries))
    kinds = np.array([names.index(name) for name in summaries], np.intp)
    ends = [0, *np.cumsum(np.bincount(kinds)).tolist()]
    spans = {name: slice(ends[at], ends[at + 1]) for at, name in enumerate(names)}
    return np.argsort(kinds, kind="stable"), spans


def _rows(tensor: Tensor, positions: NDArray[np.intp]) -> Tensor:
    """Takes rows along the first axis, and spares the copy where those are all, in order."""
    is_whole = np.array_equal(positions, np.arange(tensor.shape[0]))
    return tensor if is_whole else ops.take(tensor, positions, axis=0)


def _check_temperatures(window: float, threshold: float) -> None:
    if not (window >= 0 and threshold > 0):
        raise ValueError(
            "The window temperature must be at least 0 and the threshold temperature above 0. "
            f"Received: {window} and {threshold}"
        )
