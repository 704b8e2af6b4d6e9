"""From the times of an outcome and of a stay's end to the steps that get a prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.outcomes import OutcomeRule
from clinzoo.datasets.stays import WholeStays, check_steps, first_rows_of
from clinzoo.datasets.variables import Variable
from clinzoo.runtime.errors import InputError

USUAL_HORIZON = 12.0


def check_no_gap(gap_hours: float) -> None:
    """Refuses a gap, which would leave out the steps just before each outcome."""
    if gap_hours:
        raise InputError("--rolling takes no --gap-hours: its report shows the lead times instead.")


class StaySteps:
    """The whole steps of each stay that lie before its outcome and before its end.

    Args:
        onsets: The hours from admission to the outcome: infinite if never, and NaN if unknown.
        ends: The hours from admission to the stay's end, or to the present.
        step_hours: The length of a step.
        horizon: How many hours a label looks ahead.

    Attributes:
        lengths: Each stay's number of steps. A stay with none is left out, and counted.
    """

    def __init__(
        self, onsets: NDArray[Any], ends: NDArray[Any], step_hours: float, horizon: float | None
    ) -> None:
        self.rule = OutcomeRule(horizon=USUAL_HORIZON if horizon is None else horizon)
        self.horizon, self.step = self.rule.horizon or 0.0, Grid(step_hours, step_hours)
        if self.horizon < step_hours:
            raise InputError(
                f"With a --horizon of {self.horizon:g} h, an outcome could fall between two steps "
                f"of {step_hours:g} h. Give a longer --horizon, or shorter --step-hours."
            )
        self.onsets, self.ends = np.asarray(onsets, float), np.asarray(ends, float)
        steps = self.step.step_of(np.fmin(self.onsets, self.ends))
        self.lengths = steps.clip(0, np.iinfo(np.int32).max).astype(np.intp)

    def fill(
        self, events: pd.DataFrame, variables: Sequence[Variable]
    ) -> tuple[NDArray[np.float32], dict[str, int]]:
        """Returns `[rows, variables]`, and the counts of implausible values, as `Grid.fill`."""
        rows = int(self.lengths.sum())
        check_steps(rows, len(variables))
        case = events["case"].to_numpy(np.intp)
        step = self.step.step_of(events["hours"].to_numpy(float))
        inside = (step >= 0) & (step < self.lengths[case])
        first_rows = first_rows_of(self.lengths)
        row = first_rows[case[inside]] + step[inside].astype(np.intp)
        # Each row is filled as if it were a case of a single step.
        values, dropped = self.step.fill(events[inside].assign(case=row, hours=0), rows, variables)
        return values[:, 0], dropped

    def stays(
        self,
        cases: Cohort,
        values: NDArray[Any],
        variables: Sequence[str],
        hours: float,
        outcome: str,
    ) -> WholeStays:
        """Returns those of the cases that have a step, with `values` as their rows."""
        kept, step_hours = self.lengths > 0, self.step.step_hours
        lengths, onsets = self.lengths[kept], self.onsets[kept]
        first_rows = first_rows_of(lengths)
        times = (np.arange(lengths.sum()) - np.repeat(first_rows, lengths) + 1) * step_hours
        labels = self.rule.apply(times, np.repeat(onsets, lengths), np.nan).label
        # An outcome beyond the horizon of a stay's last step is none that the stay could warn of.
        onsets = np.where(labels[first_rows + lengths - 1] == 1, onsets, np.inf)
        origin = replace(
            cases.origin,
            flow={**cases.origin.flow, **self._flow()},
            outcome=self.rule.words(outcome),
        )
        return WholeStays.of(
            cases.take(kept),
            hours,
            values=values,
            step_labels=labels,
            lengths=lengths,
            first_hours=np.zeros(len(lengths)),
            onsets=onsets,
            horizon=self.horizon,
            variables=variables,
            step_hours=step_hours,
            origin=origin,
        )

    def _flow(self) -> dict[str, int]:
        first = f"{self.step.step_hours:g} h"
        is_wrong = {
            "no end before admission": self.ends < 0,
            "no outcome before admission": self.onsets < 0,
            f"no outcome in the first {first}": self.step.step_of(self.onsets) < 1,
            f"stay of at least {first}": self.lengths < 1,
        }
        left = ~np.logical_or.accumulate(list(is_wrong.values()))
        return dict(zip(is_wrong, left.sum(axis=1).tolist(), strict=True))
