"""How a user's columns were read, so that new cases are read in the same way."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from clinzoo.datasets.names import name_key

Decimal = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
ColumnKind = Literal["number", "category"]


@dataclass(kw_only=True)
class Reading:
    """What the readers decide about the training data. It is stored as `options["reading"]`.

    The readers fill in a new record. With a stored one, they follow it and guess nothing.

    Attributes:
        stored: Whether this is the record of earlier data.
        kinds: By name, what each static or feature is.
        variables: The variables of the series, each with the fields of `Variable`.
        levels: By variable whose values are text, its levels. Each is a variable of the cohort.
        layout: The sections of the export.toml, if there was one.
        units: By name, the unit to which the values are converted.
        decimals: By table and column, the decimal mark where it was settled.
        semicolons: By table, whether semicolons separated its cells.
        decimal_flag: The --decimal that was given.
        date_orders: By column of times, the order of day, month and year where it mattered.
        expert_gives_risk: Whether the expert's column holds probabilities, and not classes.
        unused: The columns and variables that the model never reads. A fault in one is no error.
    """

    stored: bool = False
    kinds: dict[str, ColumnKind] = field(default_factory=dict)
    variables: list[dict[str, Any]] = field(default_factory=list)
    levels: dict[str, list[str]] = field(default_factory=dict)
    layout: dict[str, Any] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    decimals: dict[str, dict[str, Decimal]] = field(default_factory=dict)
    semicolons: dict[str, bool] = field(default_factory=dict)
    decimal_flag: Decimal | None = None
    date_orders: dict[str, DateOrder] = field(default_factory=dict)
    expert_gives_risk: bool = False
    unused: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, record: Mapping[str, Any] | None) -> "Reading":
        """Returns a stored record, or a new one for None."""
        return cls() if record is None else cls(stored=True, **deepcopy(dict(record)))

    def as_json(self) -> dict[str, Any]:
        """Returns the record as `of` takes it."""
        return {name: value for name, value in asdict(self).items() if name != "stored"}

    def is_unused(self, name: str) -> bool:
        return name_key(name) in self._unused_keys

    @cached_property
    def _unused_keys(self) -> set[str]:
        return set(map(name_key, self.unused))
