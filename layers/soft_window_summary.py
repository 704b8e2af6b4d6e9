"""Summaries of a time series over windows and thresholds that are learned."""

from collections.abc import Sequence
from dataclasses import replace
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

    with one D for each summary and variable. The two shares count values beyond a learned
    threshold, through sigmoid(±(x - threshold) / threshold_temperature).

    After Wu et al. (2022), with these departures: the 1/2, without which a whole D gives half
    weight to one step too many; the variance does not grow with the count; `ever_measured` is 0
    for never; the slope uses measured steps only; and its error is at most 2. An empty window
    gives 0, which for the mean is the training mean.

    Almost no gradient reaches D at a temperature of 0.1. Start near T / 24, lower it with
    `set_temperatures` as training goes on, and end with `harden`.

    Args:
        summaries: Which summaries to compute. The default is the paper's twelve. There are also
            `minimum`, `maximum`, `latest` (the last value measured) and `latest_mask` (measured in
            the last step).
        step_hours: The length of a step, for `describe`.
        initial_window: Where windows start, from 0 (the last step) to 1 (every step).
        window_temperature: The first softness of a window's edge, in steps; 0 is hard.
        threshold_temperature: The first softness of a threshold, in standard deviations.
        log_skewed: Whether `adapt` puts variables with a long right tail on a log scale.

    Call arguments:
        series: `[batch, steps, variables]`, NaN where not measured. Raw clinical values after
            `adapt`; without it, values that you have standardised.
        measured: Optional, of the same shape. Cells where it is 0 count as not measured, whatever
            `series` holds there.

    Returns:
        `[batch, summaries * variables]`, on the standardised scale, in the order of `describe`.

    Example:
        >>> heart_rate = np.array([[[80.0], [np.nan], [120.0]]])
        >>> layer = SoftWindowSummary(["mean", "slope"], initial_window=1, window_temperature=0)
        >>> ops.convert_to_numpy(layer(heart_rate)).tolist()
        [[100.0, 20.0]]
    """

    def __init__(
        self,
        summaries: Sequence[str] = PAPER_SUMMARIES,
        step_hours: float = 1.0,
        initial_window: float = 0.5,
        window_temperature: float = 2.0,
        threshold_temperature: float = 0.1,
        log_skewed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.summaries = tuple(summaries)
        check_names(self.summaries)
        if not self.summaries or len(set(self.summaries)) < len(self.summaries):
            raise ValueError(f"Name at least one summary, each once. Received: {summaries}")
        if not 0 <= initial_window <= 1:
            raise ValueError(f"`initial_window` must be from 0 to 1. Received: {initial_window}")
        _check_temperatures(window_temperature, threshold_temperature)
        self.step_hours = step_hours
        self.initial_window = initial_window
        self.initial_temperatures = (window_temperature, threshold_temperature)
        self.log_skewed = log_skewed
        self._windowed = tuple(name for name in summaries if SUMMARIES[name].windowed)
        self._thresholded = tuple(name for name in summaries if SUMMARIES[name].thresholded)

    def build(self, series_shape: Shape) -> None:
        if len(series_shape) != 3 or not (series_shape[1] and series_shape[2]):
            raise ValueError(
                "Expected series of shape [batch, steps, variables] with known steps and "
                f"variables. Received: {series_shape}"
            )
        self.steps, self.n_variables = series_shape[1], series_shape[2]
        self.standardize = Standardize(log_skewed=self.log_skewed, dtype=self.dtype_policy)
        self.standardize.build(series_shape)
        # Stored as a share of the series, so that one learning rate suits any length.
        self.reach = self.add_weight(
            shape=(len(self._windowed), self.n_variables),
            initializer=keras.initializers.Constant(self.initial_window),
            constraint=UnitInterval(),
            trainable=bool(self._windowed),
            name="reach",
        )
        starts = [SUMMARIES[name].initial_threshold for name in self._thresholded]
        self.thresholds = self.add_weight(
            shape=(len(starts), self.n_variables),
            initializer="zeros",
            trainable=bool(starts),
            name="thresholds",
        )
        self.thresholds.assign(np.outer(starts, np.ones(self.n_variables)))
        self.temperatures = self.add_weight(
            shape=(2,), initializer="ones", trainable=False, name="temperatures"
        )
        self.set_temperatures(*self.initial_temperatures)

    def call(self, series: Tensor, measured: Tensor = None) -> Tensor:
        if measured is not None:
            series = ops.where(ops.cast(measured, "bool"), series, np.nan)
        view = replace(View.of(self.standardize(series)), softness=self.temperatures[1])
        lengths = 1 + (self.steps - 1) * self.reach[:, :, None, None]
        inside = view.time - self.steps + lengths - 0.5
        soft = ops.sigmoid(inside / ops.maximum(self.temperatures[0], 1e-3))
        weights = ops.where(self.temperatures[0] > 0, soft, ops.cast(inside > 0, soft.dtype))
        windows = {name: weights[i] for i, name in enumerate(self._windowed)}
        levels = {n: self.thresholds[i, :, None, None] for i, n in enumerate(self._thresholded)}
        columns = [
            SUMMARIES[name].compute(
                replace(view, window=windows.get(name), threshold=levels.get(name))
            )
            for name in self.summaries
        ]
        return ops.transpose(ops.concatenate(columns, axis=0)[..., 0])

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
        hours = dict(zip(self._windowed, self._lengths() * self.step_hours, strict=True))
        clinical = self.standardize.to_clinical(self.thresholds.numpy())
        levels = dict(zip(self._thresholded, clinical, strict=True))
        return [
            {
                "variable": name,
                "summary": summary,
                "window_hours": float(hours[summary][i]) if summary in hours else np.nan,
                "threshold": float(levels[summary][i]) if summary in levels else np.nan,
            }
            for summary in self.summaries
            for i, name in enumerate(names)
        ]

    def _lengths(self) -> NDArray[np.float64]:
        return np.round(1 + (self.steps - 1) * self.reach.numpy().astype(np.float64), 3)

    def compute_output_shape(self, series_shape: Shape) -> Shape:
        return series_shape[0], len(self.summaries) * (series_shape[2] or 0)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "summaries": list(self.summaries),
            "step_hours": self.step_hours,
            "initial_window": self.initial_window,
            "window_temperature": self.initial_temperatures[0],
            "threshold_temperature": self.initial_temperatures[1],
            "log_skewed": self.log_skewed,
        }


def _check_temperatures(window: float, threshold: float) -> None:
    if not (window >= 0 and threshold > 0):
        raise ValueError(
            "The window temperature must be at least 0 and the threshold temperature above 0. "
            f"Received: {window} and {threshold}"
        )
