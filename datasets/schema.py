"""What a model was trained on, and how other data is read for it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.alignment import aligned_with
from clinzoo.datasets.binning import Binning
from clinzoo.datasets.cohort import Cohort, Kind, kind_of, window_of
from clinzoo.datasets.description import Values, coverage_of, measured_span, measured_values
from clinzoo.datasets.meanings import (
    LEVEL_MARK,
    Knowledge,
    Meaning,
    meanings_as_json,
    meanings_from_json,
)
from clinzoo.datasets.names import is_used, name_key
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.recognition import in_own_unit
from clinzoo.datasets.registry import Data, Source
from clinzoo.datasets.stays import CLOCK, WholeStays
from clinzoo.runtime.errors import InputError

Ranges = Mapping[str, Sequence[float]]

# The sources that follow a record of how the training data was read, and what they give.
_KINDS = {"table": "a table", "events": "time series"}


@dataclass(frozen=True, kw_only=True)
class Schema:
    """A model's inputs, in order. It is stored as schema.json.

    Attributes:
        ranges: Under "series" or "static", the 1st and 99th training percentile of each number.
        coverage: Under the same, the share of training cases that have a value of each.
        binning: The fields of `Binning`. Only a series has them, and an older run does not.
        unread: Under the same, the names that the training data had and that were not read.
        usual_span: The hours at which the data of the median training case begin and end.
        longest_hours: The 99th percentile of the time of a training stay's last event, or 0.
        rolling: Whether the model predicts at every step of whole stays.
        horizon: How many hours a rolling model looks ahead.
        meanings: By name, what it was taken for, as JSON holds it. Read them with `meaning`.
    """

    variables: Sequence[str]
    static_names: Sequence[str]
    steps: int
    step_hours: float
    units: Mapping[str, str]
    categories: Mapping[str, Mapping[str, int]]
    class_names: Sequence[str]
    ranges: Mapping[str, Ranges]
    image_size: int = 0
    coverage: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    binning: Mapping[str, Any] = field(default_factory=dict)
    unread: Mapping[str, Sequence[str]] = field(default_factory=dict)
    usual_span: Sequence[float] = field(default_factory=list)
    longest_hours: float = 0.0
    meanings: Mapping[str, Mapping[str, Any] | None] = field(default_factory=dict)
    rolling: bool = False
    horizon: float = 0.0

    @classmethod
    def of(cls, train: Cohort) -> "Schema":
        """Returns the schema of the training data."""
        last_hours = np.array([]) if train.last_hours is None else train.last_hours
        schema = cls(
            variables=list(train.variables),
            static_names=list(train.static_names),
            steps=train.steps,
            step_hours=train.step_hours,
            units=dict(train.units),
            categories=dict(train.categories),
            class_names=list(train.class_names),
            image_size=train.image_size,
            ranges={
                kind: {name: _usual_range(name, v) for name, v in columns.items()}
                for kind, columns in measured_values(train).items()
            },
            coverage=coverage_of(train),
            binning=_binning(train),
            unread={kind: list(names) for kind, names in train.origin.unread.items()},
            usual_span=[hour for hours in measured_span(train) for hour in _percentile(hours, 50)],
            longest_hours=max(_percentile(last_hours, 99), default=0.0),
            meanings=meanings_as_json(train.meanings),
            rolling=isinstance(train, WholeStays),
            horizon=train.horizon if isinstance(train, WholeStays) else 0.0,
        )
        return (
            schema._with_clock(train)
            if isinstance(train, WholeStays) and train.has_clock
            else schema
        )

    def _with_clock(self, train: WholeStays) -> "Schema":
        """Adds the static that each window of whole stays has."""
        ranges = {
            **self.ranges["static"],
            CLOCK: _usual_range(CLOCK, train.clock.astype(np.float32)),
        }
        return replace(
            self,
            static_names=[*self.static_names, CLOCK],
            units={**self.units, CLOCK: "h"},
            ranges={**self.ranges, "static": ranges},
        )

    def meaning(self, name: str) -> Meaning | None:
        """Returns what a variable or static means, in the data's own unit, or None if unknown.

        Where the data states no unit, it is the only usual one that fits the training values. If
        none or several do, the unit is "" and the limits are NaN.
        """
        usual_range = self.ranges["series"].get(name) or self.ranges["static"].get(name, ())
        unit = self.units.get(name, "")
        return in_own_unit(self.taken_for(name), name, unit, usual_range, name in self.categories)

    def systems(self, names: Collection[str]) -> dict[str, str]:
        """Returns the organ system of each of these names that has one."""
        meanings = {name: self.meaning(name) for name in names}
        return {name: found.system for name, found in meanings.items() if found and found.system}

    def taken_for(self, name: str) -> Meaning | None:
        """Returns the stored meaning, in the table's unit. An older schema has the built-in one."""
        if name in self.meanings:
            return meanings_from_json({name: self.meanings[name]})[name]
        return Knowledge.load().find(name, self.units.get(name, ""))

    @property
    def window(self) -> dict[str, float]:
        """The source options that give cases of this shape."""
        return window_of(self.steps, self.step_hours, self.image_size)

    @property
    def kind(self) -> Kind:
        return kind_of(self.variables, self.image_size)

    def read(
        self,
        data: Data,
        options: Mapping[str, Any],
        like: Mapping[str, Any],
        used: Collection[str] | None = None,
    ) -> Cohort:
        """Reads new cases as the training data was read. `align` then fits them to the model.

        Args:
            data: A source or a DataFrame. A cohort is returned as it is.
            options: How to read it, where that differs from the training data.
            like: The `origin.options` of the training data.
            used: The variables and statics that the model reads. None means all.
        """
        if isinstance(data, Cohort):
            if options:
                raise InputError(
                    f"{', '.join(options)}: options are for a source, not for a Cohort."
                )
            return data
        source = Source.parse(data)
        inherited = {"classes": list(self.class_names), **like, **self.window, "reading": None}
        inherited["rolling"] = self.rolling or None
        # Data of another kind is read without the record, and `align` then says what it is.
        if _KINDS.get(source.name) == self.kind:
            inherited["reading"] = self._reading(like, used).as_json()
        else:
            inherited.pop("start_column", None)
        return source.load(options, inherited)

    def _reading(self, like: Mapping[str, Any], used: Collection[str] | None) -> Reading:
        """The stored record, completed from this schema. An older run has only the schema."""
        reading = Reading.of(like.get("reading"))
        reading.kinds = {
            name: "category" if name in self.categories else "number" for name in self.static_names
        }
        reading.units |= {name: unit for name, unit in self.units.items() if unit}
        # Without a record, the training data's table of variables is read again if it had one.
        if reading.variables or not like.get("variables"):
            recorded = {name_key(variable["name"]) for variable in reading.variables}
            binning = Binning(**self.binning)
            reading.variables += [
                binning.variable(n).as_json() for n in self.variables if name_key(n) not in recorded
            ]
        reading.unused = [n for n in (*self.variables, *self.static_names) if not is_used(n, used)]
        return reading

    def align(
        self,
        cohort: Cohort,
        allow_missing: bool = False,
        quietly: bool = False,
        used: Collection[str] | None = None,
    ) -> Cohort:
        """Returns the cohort with this schema's columns, order, units and category codes.

        A test that was not taken is normal. But a variable that the model reads must not be absent
        while the data has an unknown name, which may be the same variable, or from a large file.

        Args:
            cohort: Its columns are matched by name, whatever their letter case and spaces.
            allow_missing: Whether such a variable counts as never measured, or is an error.
            quietly: Whether to leave out the warnings about absent columns and unusual values,
                and to accept a column that is there and empty.
            used: The variables and statics that the model reads. None means all.
        """
        return aligned_with(self, cohort, allow_missing, quietly, used)


def _binning(train: Cohort) -> dict[str, Any]:
    if not train.variables:
        return {}
    meanings = {name: train.meanings[name] for name in train.variables}
    return dict(train.origin.binning or vars(Binning.assumed(meanings)))


def _percentile(values: NDArray[Any], percent: float) -> list[float]:
    """The percentile of the known values, in a list that is empty if there are none."""
    known = values[np.isfinite(values)]
    return [float(np.percentile(known, percent))] if len(known) else []


def _usual_range(name: str, values: Values) -> list[float]:
    # The rarer value of a flag is not unusual, and nor is any share of a level.
    is_share = LEVEL_MARK in name and ((values >= 0) & (values <= 1)).all()
    is_flag = is_share or np.isin(values, (0, 1)).all()
    return [0.0, 1.0] if is_flag else np.percentile(values, (1, 99)).tolist()
