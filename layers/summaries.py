"""The summaries of a masked time series, one function each.

With steps t = 1..T, values x, mask m, window weights w and a = w·m. Each denominator has a floor
that a hard window with enough measurements never touches. Below the floor a summary fades to its
neutral value, so an empty window never takes a value from outside and no gradient is infinite.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from keras import ops

from clinzoo.layers.tensor import Tensor


@dataclass(frozen=True)
class View:
    """What one summary sees of the series. Time is the last axis, where sums are fastest."""

    values: Tensor  # [variables, batch, steps]; z-scores, 0 where not measured
    mask: Tensor  # [variables, batch, steps]
    window: Tensor = None  # [variables, 1, steps]
    threshold: Tensor = None  # [variables, 1, 1]
    softness: Tensor = None  # the thresholds' temperature

    @classmethod
    def of(cls, scores: Tensor) -> "View":
        """Returns the view of `scores [batch, steps, variables]`, where NaN is not measured."""
        scores = ops.transpose(scores, (2, 0, 1))
        measured = ops.logical_not(ops.isnan(scores))
        return cls(ops.where(measured, scores, 0.0), ops.cast(measured, scores.dtype))

    @property
    def steps(self) -> int:
        return int(self.values.shape[-1])

    @property
    def time(self) -> Tensor:
        return ops.arange(1, self.steps + 1, dtype=self.values.dtype)

    def total(self, quantity: Tensor, power: int = 1) -> Tensor:
        """Σ wᵖ·quantity over the steps, as [variables, batch, 1]."""
        window = self.window if power == 1 else self.window**power
        return ops.matmul(quantity, ops.transpose(window, (0, 2, 1)))

    def average(self, quantity: Tensor, floor: float = 1.0) -> Tensor:
        """Σa·quantity / Σa, for a quantity that is 0 where nothing was measured."""
        return self.total(quantity) / ops.maximum(self.total(self.mask), floor)

    def centered(self, quantity: Tensor) -> Tensor:
        """The quantity less its average, and 0 where nothing was measured.

        Σa·(quantity - average) is 0, so no gradient of a second moment flows through the average.
        """
        return quantity - self.mask * ops.stop_gradient(self.average(quantity, floor=1e-6))

    def width(self, power: int = 1) -> Tensor:
        """Σwᵖ."""
        return ops.sum(self.window**power, axis=-1, keepdims=True)


def _unbiased(squares: Tensor, weight: Tensor, squared_weight: Tensor) -> Tensor:
    # Reliability weights. The paper squares the first factor, which grows with the count.
    return squares * weight / ops.maximum(weight**2 - squared_weight, 1.0)


def _spread(view: View, times: Tensor) -> Tensor:
    # Two neighbouring steps, the least that gives a slope, have a spread of 1/2.
    return ops.maximum(view.total(ops.square(times)), 0.5)


def mean(view: View) -> Tensor:
    return view.average(view.values)


def variance(view: View) -> Tensor:
    squares = view.total(ops.square(view.centered(view.values)))
    return _unbiased(squares, view.total(view.mask), view.total(view.mask, power=2))


def ever_measured(view: View) -> Tensor:
    # The paper's form gives 1/2 for never.
    return 2 * ops.sigmoid(view.total(view.mask) / 0.1) - 1


def indicator_mean(view: View) -> Tensor:
    return view.total(view.mask) / view.width()


def indicator_variance(view: View) -> Tensor:
    share = indicator_mean(view)
    squares = view.width() * share * (1 - share)  # Σw(m - share)², as m is 0 or 1
    return _unbiased(squares, view.width(), view.width(power=2))


def switches(view: View) -> Tensor:
    following = ops.concatenate([view.mask[..., 1:], view.mask[..., -1:]], axis=-1)
    return view.total(ops.abs(following - view.mask)) / view.width()


def first_measured(view: View) -> Tensor:
    never = view.steps + 1
    return never - ops.max(view.mask * (never - view.time), axis=-1, keepdims=True)


def last_measured(view: View) -> Tensor:
    return ops.max(view.mask * view.time, axis=-1, keepdims=True)


def share_above(view: View) -> Tensor:
    return view.average(view.mask * ops.sigmoid((view.values - view.threshold) / view.softness))


def share_below(view: View) -> Tensor:
    return view.average(view.mask * ops.sigmoid((view.threshold - view.values) / view.softness))


def slope(view: View) -> Tensor:
    times = view.centered(view.mask * view.time)
    return view.total(times * view.centered(view.values)) / _spread(view, times)


def slope_error(view: View) -> Tensor:
    return 1 / _spread(view, view.centered(view.mask * view.time))


def maximum(view: View) -> Tensor:
    # log w takes a value out of the running as the window's edge passes over it.
    counted = view.mask * view.window > 1e-6
    values = view.values + ops.log(ops.maximum(view.window, 1e-6))
    largest = ops.max(ops.where(counted, values, -np.inf), axis=-1, keepdims=True)
    return ops.where(largest > -np.inf, largest, 0.0) * ops.minimum(view.total(view.mask), 1.0)


def minimum(view: View) -> Tensor:
    return -maximum(replace(view, values=-view.values))


def latest(view: View) -> Tensor:
    is_last = ops.equal(view.time, last_measured(view))
    return ops.sum(ops.where(is_last, view.values, 0.0), axis=-1, keepdims=True)


def latest_mask(view: View) -> Tensor:
    return view.mask[..., -1:]


@dataclass(frozen=True)
class Summary:
    """A summary's function, and which of a window and a threshold it takes."""

    compute: Callable[[View], Tensor]
    windowed: bool = True
    initial_threshold: float = np.nan  # a z-score

    @property
    def thresholded(self) -> bool:
        return not np.isnan(self.initial_threshold)


SUMMARIES = {
    "mean": Summary(mean),
    "variance": Summary(variance),
    "ever_measured": Summary(ever_measured),
    "indicator_mean": Summary(indicator_mean),
    "indicator_variance": Summary(indicator_variance),
    "switches": Summary(switches),
    "first_measured": Summary(first_measured, windowed=False),
    "last_measured": Summary(last_measured, windowed=False),
    "share_above": Summary(share_above, initial_threshold=1.0),
    "share_below": Summary(share_below, initial_threshold=-1.0),
    "slope": Summary(slope),
    "slope_error": Summary(slope_error),
    "minimum": Summary(minimum),
    "maximum": Summary(maximum),
    "latest": Summary(latest, windowed=False),
    "latest_mask": Summary(latest_mask, windowed=False),
}
PAPER_SUMMARIES = tuple(SUMMARIES)[:12]


def check_names(names: tuple[str, ...]) -> None:
    """Raises a ValueError unless every name is a summary's."""
    if unknown := [name for name in names if name not in SUMMARIES]:
        raise ValueError(f"Unknown summaries {unknown}. Choose from {list(SUMMARIES)}.")
