"""Simulated patients for an acceptance kit. Of the training data they use only its usual ranges."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clinzoo.bedside.records import Records
from clinzoo.runs.intake import Intake

_ORDINARY_CASES = 20
# Not on the hour, so that steps by the clock on the wall give other answers.
_FIRST_START = pd.Timestamp("2031-01-06 07:23:41")
_STRANGE = "not in the training data"

# By variable or static, the values at which one of the model's terms changes.
Edges = Mapping[str, Sequence[float]]


class Row(NamedTuple):
    hours: float
    variable: str
    value: float | str | None


@dataclass(frozen=True)
class Patient:
    """One stay. Its times are hours since its start."""

    statics: Mapping[str, float | str | None]
    rows: Sequence[Row]
    now: float


def simulated_records(intake: Intake, edges: Edges, seed: int = 0) -> tuple[Records, list[str]]:
    """Returns ordinary stays and edge cases, with rows in no order, and what each stay tests."""
    simulator = _Simulator(intake, edges, np.random.default_rng(seed))
    cases = [("an ordinary patient", simulator.patient()) for _ in range(_ORDINARY_CASES)]
    cases += simulator.cases_of_statics()
    if intake.schema.variables:
        cases += [*simulator.cases_of_values(), *simulator.cases_of_times()]
    return _as_records([patient for _, patient in cases], intake), [about for about, _ in cases]


class _Simulator:
    def __init__(self, intake: Intake, edges: Edges, random: np.random.Generator) -> None:
        self.intake, self.schema, self.edges, self.random = intake, intake.schema, edges, random
        self.window, self.step = intake.window_hours, intake.schema.step_hours
        self.ranges = intake.schema.ranges
        self.numbers = [f.variable for f in intake.feeds if f.level is None]
        self.names = [*dict.fromkeys(feed.observed for feed in intake.feeds)]

    def patient(self, most_rows: int = 12, now: float | None = None) -> Patient:
        """Returns a stay in which each variable has its own level and number of values."""
        if now is None:
            now = self.window * (self.random.uniform(0.5, 2.5) if self.intake.is_rolling else 1)
        statics = {name: self._static(name) for name in self.intake.statics}
        begin = max(now - 1.2 * self.window, 0) if self.intake.is_rolling else 0
        rows = []
        for name in self.names:
            count = self.random.integers(1, most_rows + 1) * (self.random.random() < 0.85)
            level = self.random.beta(2, 2)
            for hours in self.random.uniform(begin, now, count):
                rows.append(Row(hours, name, self._value(name, level)))
        return Patient(statics, rows, now)

    def cases_of_statics(self) -> Iterator[tuple[str, Patient]]:
        if not self.intake.statics:
            return
        yield "no static is known", self._with_statics(dict.fromkeys(self.intake.statics))
        for name in self.intake.statics[:5]:
            yield f"{name} is not known", self._with_statics({name: None})
        categories = [name for name in self.intake.statics if name in self.schema.categories]
        if categories:
            strange = dict.fromkeys(categories, _STRANGE)
            yield "a level that the model does not know", self._with_statics(strange)
        numbers = [name for name in self.intake.statics if name not in categories]
        if edges := {name: self.edges[name][0] for name in numbers if name in self.edges}:
            yield "statics exactly on a threshold", self._with_statics(edges)
        if far := {name: self._far("static", name) for name in numbers}:
            yield "statics far outside the training range", self._with_statics(far)

    def cases_of_values(self) -> Iterator[tuple[str, Patient]]:
        yield "no observations", replace(self.patient(), rows=[])
        yield "at most one value of each variable, so long gaps", self.patient(most_rows=1)
        base = self.patient(most_rows=5)
        more = [self._row(row.hours + 1 / 3600, row.variable) for row in base.rows]
        yield "several values in one step", _plus(base, more)
        more = [self._row(row.hours, row.variable) for row in base.rows]
        yield "different values at the same time", _plus(base, more)
        yield "some rows are there twice", _plus(base, [*more, *more])
        empty = [self._row(self._late(base), name)._replace(value=None) for name in self.names]
        yield "rows without a value", _plus(base, empty)
        strange = [Row(self._late(base), _STRANGE, 1.0)]
        strange += [Row(self._late(base), name, _STRANGE) for name in self.intake.levels_read]
        yield "a name that the model does not know", _plus(base, strange)
        limits = [
            (Row(self._late(base), variable.name, limit), side)
            for variable in self.numbers
            for limit, side in ((variable.low, -1), (variable.high, 1))
            if np.isfinite(limit)
        ]
        if limits:
            on_limits = [row for row, _ in limits]
            yield "values on the limits of the plausible range, which count", _plus(base, on_limits)
            beyond = [row._replace(value=float(row.value or 0) + side) for row, side in limits]
            yield "implausible values, which are left out", _plus(base, beyond)
            yield "only implausible values, as from a wrong unit", replace(base, rows=beyond)
        for _ in range(2):
            yield "values exactly on a threshold", self._on_edges()
        far = {variable.name: self._far("series", variable.name) for variable in self.numbers}
        rows = [row._replace(value=far.get(row.variable, row.value)) for row in base.rows]
        yield "values far outside the training range", replace(base, rows=rows)

    def cases_of_times(self) -> Iterator[tuple[str, Patient]]:
        base = self.patient(most_rows=5)
        edges = [row._replace(hours=row.hours // self.step * self.step) for row in base.rows]
        yield "each time is exactly where a step begins", replace(base, rows=edges)
        early = [row._replace(hours=row.hours - 1 / 3600) for row in edges]
        yield "each time is one second before a step begins", replace(base, rows=early)
        before = [self._row(-self.step / 2, name) for name in self.names]
        yield "observations from before the start", _plus(base, before)
        half = self.patient(most_rows=5, now=(self.schema.steps // 2 + 0.5) * self.step)
        yield "as_of is halfway through the first window", half
        later = [self._row(half.now + h, name) for name in self.names for h in (0, self.step)]
        yield "observations at as_of and after it", _plus(half, later)
        late = [row for row in base.rows if row.hours > base.now - 0.3 * self.window]
        yield "the observations begin late", replace(base, rows=late)
        closing = [self._row(self.window, name) for name in self.names]
        after = self.patient(most_rows=3, now=self.window + self.step)
        yield "observations exactly where the first window ends", _plus(after, closing)
        yield "a stay of three windows", self.patient(now=3 * self.window)
        for steps in (0.5, 1):
            yield f"a stay of {steps * self.step:g} h", self.patient(2, now=steps * self.step)

    def _on_edges(self) -> Patient:
        """Returns a stay with one value a step, so that no mean moves a value off its edge."""
        patient = self.patient(most_rows=3)
        rows = [row for row in patient.rows if row.variable not in self.edges]
        for name in (v.name for v in self.numbers if v.name in self.edges):
            for hours in np.arange(patient.now - self.step / 2, 0, -self.step)[: self.schema.steps]:
                rows.append(Row(hours, name, self.random.choice(self.edges[name])))
        return replace(patient, rows=rows)

    def _with_statics(self, statics: Mapping[str, Any]) -> Patient:
        patient = self.patient(most_rows=3)
        return replace(patient, statics={**patient.statics, **statics})

    def _late(self, patient: Patient) -> float:
        """Returns a time in the last quarter of the whole steps that the model sees."""
        end = patient.now // self.step * self.step
        return end - self.random.uniform(0.01, 0.25) * min(self.window, end)

    def _row(self, hours: float, name: str) -> Row:
        return Row(hours, name, self._value(name, self.random.random()))

    def _value(self, name: str, level: float) -> float | str:
        if levels := self.intake.binning.levels.get(name):
            return str(self.random.choice(levels))
        return _within(self.ranges["series"].get(name), level + self.random.normal(0, 0.12))

    def _static(self, name: str) -> float | str:
        if name in self.schema.categories:
            return str(self.random.choice([*self.schema.categories[name]]))
        return _within(self.ranges["static"].get(name), self.random.beta(2, 2))

    def _far(self, kind: str, name: str) -> float:
        low, high = self.ranges[kind].get(name, (0, 1))
        return _short(high + 3 * ((high - low) or abs(high) or 1))


def _within(usual: Sequence[float] | None, share: float) -> float:
    """Returns the value that lies this share of the way through a variable's usual range."""
    low, high = usual or (0, 1)
    share = min(max(share, 0), 1)
    if (low, high) == (0, 1):
        return round(share)
    # A laboratory value's range is mostly its long tail.
    is_skewed = low >= 0 and high > 5 * low
    return _short(low + (high - low) * (share**3 if is_skewed else share))


def _short(value: float) -> float:
    return float(f"{value:.3g}")


def _plus(patient: Patient, rows: Sequence[Row]) -> Patient:
    return replace(patient, rows=[*patient.rows, *rows])


def _as_records(patients: Sequence[Patient], intake: Intake) -> Records:
    ids = np.array([f"sim-{number:02}" for number in range(1, len(patients) + 1)])
    starts = _FIRST_START + pd.to_timedelta(97 * np.arange(len(patients)), "min")
    stays = pd.DataFrame({"stay_id": ids})
    if intake.schema.variables:
        stays["start"] = starts
        stays["as_of"] = starts + _duration([patient.now for patient in patients])
    for name in intake.statics:
        kind = "str" if name in intake.schema.categories else "float"
        stays[name] = pd.Series([patient.statics[name] for patient in patients], dtype=kind)
    if not intake.schema.variables:
        return Records(stays, None)
    case = np.repeat(np.arange(len(patients)), [len(patient.rows) for patient in patients])
    hours, names, values = zip(*(row for patient in patients for row in patient.rows), strict=True)
    observations = pd.DataFrame(
        {
            "stay_id": ids[case],
            "time": starts[case] + _duration(hours),
            "variable": names,
            "value": pd.Series(values, dtype=object).astype("str" if intake.has_text else "float"),
        }
    )
    return Records(stays, observations.sample(frac=1, random_state=0, ignore_index=True))


def _duration(hours: Sequence[float]) -> pd.TimedeltaIndex:
    """Whole seconds, which every database holds exactly."""
    return pd.to_timedelta(np.round(3600 * np.array(hours)).astype(int), "s")
