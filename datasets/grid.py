"""Measurements at any time to a tensor with one cell a step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.variables import Variable
from clinzoo.runtime.errors import InputError

MAX_CELLS = 500_000_000
# SQL and TensorFlow add this to a number of steps, to round it as `Grid.step_of` does.
STEP_ROUNDING = 5e-10


def check_size(cases: int, steps: int, variables: int) -> None:
    """Refuses a tensor past the limit. Call it before allocating one."""
    if (cells := cases * steps * variables) > MAX_CELLS:
        raise InputError(
            f"The tensor is too large for memory: {cases:,} cases × {steps:,} steps × "
            f"{variables:,} variables take {cells * 4e-9:,.1f} GB, and the limit is "
            f"{MAX_CELLS * 4e-9:g} GB. Use fewer --hours, longer --step-hours or fewer variables."
        )


@dataclass(frozen=True)
class Grid:
    """The observed window, from 0 up to but excluding `hours`, in steps of `step_hours`."""

    hours: float
    step_hours: float

    def __post_init__(self) -> None:
        steps = self.hours / self.step_hours if self.step_hours > 0 else 0
        if not (1 <= steps < np.inf and abs(steps - round(steps)) < 1e-6):
            raise InputError(
                f"--hours ({self.hours:g}) must be a whole number of --step-hours "
                f"({self.step_hours:g}), and both above 0."
            )

    @property
    def steps(self) -> int:
        return round(self.hours / self.step_hours)

    def step_of(self, hours: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns the step, from 0, that each time falls in."""
        # Without the rounding, 0.3 h would fall in step 2 of 0.1 h.
        return np.floor(np.round(hours / self.step_hours, 9))

    def fill(
        self, events: pd.DataFrame, cases: int, variables: Sequence[Variable]
    ) -> tuple[NDArray[np.float32], dict[str, int]]:
        """Returns the series, and by variable the count of implausible values in the window.

        Args:
            events: One row a measurement: `case` and `variable` (positions), `hours`, `value`.
                Where an optional `sign` is -1, the value is subtracted.
            cases: How many cases there are.
            variables: The variables, in order.
        """
        check_size(cases, self.steps, len(variables))
        step = self.step_of(events["hours"].to_numpy(np.float64))
        variable = events["variable"].to_numpy(np.int64)
        value = events["value"].to_numpy(np.float64)
        low, high, summed = np.reshape([(v.low, v.high, v.summed) for v in variables], (-1, 3)).T
        inside = (step >= 0) & (step < self.steps) & ~np.isnan(value)
        kept = inside & (value >= low[variable]) & (value <= high[variable])
        dropped = np.bincount(variable[inside & ~kept], minlength=len(variables))

        shape = cases, self.steps, len(variables)
        places = events["case"].to_numpy(np.int64)[kept], step[kept].astype(int), variable[kept]
        cell_of, cells = pd.factorize(np.ravel_multi_index(places, shape))
        divisor = np.where(summed[cells % len(variables)], 1, np.bincount(cell_of))
        series = np.full(shape, np.nan, np.float32)
        signed = value * events["sign"].to_numpy() if "sign" in events else value
        totals = np.bincount(cell_of, signed[kept]) / divisor
        # More may have been subtracted in a step than was added.
        short = (totals < 0) & (low[cells % len(variables)] >= 0)
        dropped += np.bincount(cells[short] % len(variables), minlength=len(variables))
        with np.errstate(over="ignore"):
            series.ravel()[cells] = np.where(short, np.nan, totals)
        return series, {v.name: int(n) for v, n in zip(variables, dropped, strict=True) if n}
