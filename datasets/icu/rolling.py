"""The ICU tasks at every step of a stay."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.icu.assembly import described, in_order
from clinzoo.datasets.icu.items import Items
from clinzoo.datasets.icu.task import Keep, Task
from clinzoo.datasets.icu.windows import Windows
from clinzoo.datasets.stay_steps import StaySteps, check_no_gap


@dataclass(frozen=True)
class RollingTask(Task):
    """The outcome within the horizon, at every step of adults' stays of any length."""

    def __post_init__(self) -> None:
        check_no_gap(self.rule.gap_hours)

    def of_right_length(self, stays: pd.DataFrame, keep: Keep) -> pd.DataFrame:
        return keep("known length", stays["length"].notna())

    def at_risk(self, stays: pd.DataFrame, keep: Keep) -> pd.DataFrame:
        return stays.assign(label=0, until=self._steps(stays).lengths * self.grid.step_hours)

    def assembled(
        self,
        stays: pd.DataFrame,
        windows: Windows,
        items: Items,
        flow: Mapping[str, int],
        ignored: Counter[str],
    ) -> Cohort:
        cases, events, unused = in_order(stays, windows, items, as_charted=True)
        steps = self._steps(cases)
        values, implausible = steps.fill(events, items.variables)
        origin = Origin(flow=dict(flow), implausible=implausible, ignored=dict(ignored + unused))
        outcome = "a first vasopressor" if self.outcome == "vasopressor" else "death in hospital"
        names = [variable.name for variable in items.variables]
        return steps.stays(described(cases, items, origin), values, names, self.grid.hours, outcome)

    def _steps(self, stays: pd.DataFrame) -> StaySteps:
        ends = stays[["length", "gone"]].min(axis=1).to_numpy(float)
        onsets = stays["onset"].to_numpy(float)
        return StaySteps(onsets, ends, self.grid.step_hours, self.rule.horizon)
