"""Who is in the cohort and what is predicted, whichever database the stays come from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.grid import Grid, check_gap, check_size
from clinzoo.datasets.icu.items import Items
from clinzoo.datasets.names import natural_key

LONGEST_HOURS = 600
# MIMIC-III moves the birth of anyone over 89 back by 300 years. MIMIC-IV writes 91 for them.
OLDEST = 91


class Records(Protocol):
    """What a database must tell."""

    def stays(self) -> pd.DataFrame:
        """Returns a row a stay: `stay`, `patient`, `start`, `length` in hours, `age` in years,
        `male`, `careunit`, `admission_type`, `died` and `death` in hours from the start."""

    def first_vasopressor(self, stays: pd.DataFrame) -> "pd.Series[float]":
        """Returns, by `stay`, the hours from its start to the first dose."""

    def measurements(self, cases: pd.DataFrame, hours: float) -> pd.DataFrame:
        """Returns the rows in each case's window as `case`, `hours`, `item` and `value`."""


@dataclass(frozen=True)
class Task:
    """An outcome after a window and a gap, in adults who stay 600 h at most (Wu et al. 2022)."""

    outcome: str
    grid: Grid
    gap_hours: float
    first_stays: bool

    def __post_init__(self) -> None:
        check_gap(self.gap_hours)

    def cohort(self, records: Records, items: Items) -> Cohort:
        """Applies the rules in order, counting what each leaves, and reads the stays left."""
        stays = records.stays()
        if (repeated := stays["stay"].duplicated()).any():
            raise InputError(
                f"Stay {stays['stay'][repeated].iloc[0]} is in the database twice. Look for "
                "duplicate rows among the stays, admissions and patients."
            )
        flow = {"ICU stays": len(stays)}

        def keep(rule: str, kept: "pd.Series[bool]") -> pd.DataFrame:
            flow[rule] = int(kept.sum())
            return stays[kept]

        seen = self.grid.hours + self.gap_hours
        if self.first_stays:
            earliest = stays.groupby("patient")["start"].rank(method="first") == 1
            stays = keep("the patient's first stay", earliest)
        stays = keep("adults", stays["age"] >= 18)
        length = stays["length"].between(seen, LONGEST_HOURS)
        stays = keep(f"stay of {seen:g} to {LONGEST_HOURS} h", length)
        if self.outcome == "vasopressor":
            first = stays["stay"].map(records.first_vasopressor(stays)).astype(float)
            stays = keep(f"no vasopressor in the first {seen:g} h", ~(first < seen))
            stays = stays.assign(label=first.notna())
        else:
            stays = keep("known outcome", stays["died"].notna())
            stays = keep(f"alive after {seen:g} h", ~(stays["death"] < seen))
            stays = stays.assign(label=stays["died"])
        return assemble(stays, flow, records, items, self.grid)


def assemble(
    cases: pd.DataFrame, flow: Mapping[str, int], records: Records, items: Items, grid: Grid
) -> Cohort:
    """Returns the cohort of `cases`: rows like those of `Records.stays`, with a `label`."""
    check_size(len(cases), grid.steps, len(items.variables))
    ids = cases["stay"].astype(str).tolist()
    cases = cases.iloc[sorted(range(len(ids)), key=lambda at: natural_key(ids[at]))]
    cases = cases.assign(case=np.arange(len(cases))).reset_index(drop=True)
    events, ignored = items.events(records.measurements(cases, grid.hours))
    series, implausible = grid.fill(events, len(cases), items.variables)
    static = pd.DataFrame({"age": cases["age"].clip(upper=OLDEST), "gender": cases["male"]})
    static = static.join(items.statics(cases))
    return Cohort(
        ids=cases["stay"].to_numpy(str),
        patients=cases["patient"].to_numpy(str),
        series=series,
        static=static.to_numpy(np.float32, na_value=np.nan),
        label=cases["label"].to_numpy(np.float32, na_value=np.nan),
        variables=[variable.name for variable in items.variables],
        static_names=list(static.columns),
        step_hours=grid.step_hours,
        units={variable.name: variable.unit for variable in items.variables} | {"age": "years"},
        categories={"gender": {"female": 0, "male": 1}},
        origin=Origin(flow=dict(flow), implausible=implausible, ignored=dict(ignored)),
    )
