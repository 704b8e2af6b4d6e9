"""An export as whole stays: which steps each has, and putting the entries into those."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.export.binning import Binner
from clinzoo.datasets.export.stays import Stays
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.names import natural_key
from clinzoo.datasets.reading.database import store
from clinzoo.datasets.stay_steps import StaySteps
from clinzoo.datasets.stays import check_steps, first_rows_of
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log

# A date such as 9999-12-31 stands for "not yet", and a mistyped year would add as many empty steps.
_LONGEST_HOURS = 2 * 8766

# An entry's `own_step` is 0 inside its stay's steps, and below or above 0 before and after them.
_BY_STEP = """
ALTER VIEW timed RENAME TO by_stay;
CREATE VIEW timed AS
WITH stepped AS (SELECT *, {step} AS nth FROM by_stay JOIN spans USING (rank))
SELECT kind, amount, further, hours,
    if(nth < 0, -1, if(nth < steps, 0, 1)) AS own_step,
    (first_row + if(own_step = 0, nth, 0))::BIGINT AS stay,
    if(steps > 0, first_row + if(own_step = 0, nth, 0), NULL)::BIGINT AS rank
FROM stepped"""


class StepBinner(Binner):
    """Bins each step of each stay as if it were a case with a window of one step.

    Args:
        of_stays: The binner of all stays. This one takes its place.
        steps: The steps of its cases.
    """

    def __init__(self, of_stays: Binner, steps: StaySteps) -> None:
        self.connection, self.cases = of_stays.connection, int(steps.lengths.sum())
        check_steps(self.cases, 1)
        self.positions = self.stays = np.arange(self.cases)
        spans = pd.DataFrame({"steps": steps.lengths, "first_row": first_rows_of(steps.lengths)})
        spans = spans.iloc[of_stays.positions].assign(rank=range(len(spans)))
        store(self.connection, "spans", spans, **dict.fromkeys(spans.columns, "BIGINT"))
        self.connection.execute(_BY_STEP.format(step=of_stays.step_of(steps.step)))

    def step_of(self, grid: Grid) -> str:
        return "own_step"

    def inside_words(self, grid: Grid) -> str:
        return "the steps"

    def after_words(self, grid: Grid) -> str:
        return "after the last whole step before the outcome or the stay's end"


def check_columns(stays: Stays, are_new: bool) -> None:
    """Refuses stays to learn from that lack the time of their outcome."""
    if "outcome_time" not in stays.times and not are_new:
        raise InputError(
            "--rolling needs the time of the outcome. Name its column as `outcome_time` in "
            "export.toml, or with --outcome-time-column."
        )


def all_stays(stays: Stays, starts: NDArray[np.float64] | None) -> tuple[Cohort, list[int]]:
    """Returns every stay as a case, sorted by id, and their rows in the table."""
    ids, cases = stays.cases.ids.tolist(), stays.cases
    rows = sorted(range(len(ids)), key=lambda row: natural_key(ids[row]))
    is_timed = "outcome_time" in stays.times
    outcome = stays.table.header(str(stays.layout.outcome_time)) if is_timed else "the outcome"
    cases = replace(
        cases,
        label=np.zeros(len(ids), np.float32),
        class_names=("0", "1"),
        starts=None if starts is None else starts / 3600,
        origin=replace(cases.origin, flow={"stays": len(ids)}, outcome=outcome),
    )
    return cases.take(rows), rows


def steps_of(
    stays: Stays,
    starts: NDArray[np.float64] | None,
    rows: list[int],
    last_hours: NDArray[np.float64],
    step: Grid,
    horizon: float | None,
    are_new: bool,
) -> StaySteps:
    """Returns the steps of some rows' stays. One without an end runs to its last value's step."""
    table = stays.table
    ends, onsets = (hours[rows] for hours in stays.ends_and_onsets(starts))
    if "outcome_time" in stays.times:
        onsets = np.nan_to_num(onsets, nan=np.inf)
    is_open = np.isnan(ends) & ~np.isfinite(onsets)
    last_steps = step.step_of(np.nan_to_num(last_hours).clip(0))
    ends = np.where(is_open, (last_steps + 1) * step.step_hours, ends)
    if (is_long := np.fmin(ends, onsets) > _LONGEST_HOURS).any():
        raise InputError(
            f"{table.path}, row {table.rows[rows][is_long][0]}: this stay lasts over 2 years, the "
            "limit. Check its times and those of its values. Leave an end that is to come empty."
        )
    if is_open.any() and not are_new:
        log.warning(
            "%s: %d stays have no outcome and no end. Each is taken to end, without the outcome, "
            "with its last value.",
            *(table.path, is_open.sum()),
        )
    steps = StaySteps(onsets, ends, step.step_hours, horizon)
    if are_new and (lacking := int((steps.lengths == 0).sum())):
        log.warning(
            "%s: %d stays had the outcome or ended before a first whole step, and are left out.",
            *(table.path, lacking),
        )
    return steps
