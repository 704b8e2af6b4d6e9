"""What a variable's name means clinically. The facts are the table knowledge/variables.csv."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clinzoo.datasets.aliases import Aliases, unit_in_name
from clinzoo.datasets.knowledge_table import LIMITS, Row, built_in_rows, read_rows
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading import units
from clinzoo.runtime.errors import InputError

Worse = Literal["high", "low", "both", ""]

# A variable whose values are text has one column for each level, named "AVPU = V".
LEVEL_MARK = " = "


@dataclass(frozen=True, kw_only=True)
class Meaning:
    """What is known of one clinical variable. A limit that is not known is NaN.

    Attributes:
        key: The variable's name in the table, such as "heart_rate".
        words: What a clinician calls it.
        system: Its organ system.
        unit: The unit of the four limits. It is empty for a score, and where it is not known.
        low: The lowest plausible value.
        high: The highest plausible value.
        normal_low: Where an adult's normal range begins. For a `summed` amount, it is per hour.
        normal_high: Where that range ends.
        worse: The sides of the normal range on which moving away may never lower the risk.
        summed: Whether the values in a step are added up, and not averaged.
        loinc: Its LOINC code, if the table has one.
        conversions: By unit of another kind, how many of it make one `unit` of this variable.
        other_units: Further units in which hospitals report it, which units.csv converts.
    """

    key: str
    words: str
    system: str = ""
    unit: str = ""
    low: float = np.nan
    high: float = np.nan
    normal_low: float = np.nan
    normal_high: float = np.nan
    worse: Worse = ""
    summed: bool = False
    loinc: str = ""
    conversions: Mapping[str, float] = field(default_factory=dict, hash=False)
    other_units: Sequence[str] = field(default_factory=list, hash=False)

    def as_json(self) -> dict[str, Any]:
        """Returns the fields that are set, as the constructor takes them. JSON has no NaN."""
        return {
            name: value
            for name, value in asdict(self).items()
            if (not np.isnan(value) if name in LIMITS else value)
        }

    def convert(
        self, values: ArrayLike, unit: str, target: str | None = None
    ) -> NDArray[np.float64] | None:
        """Returns values that are in `unit` in the target unit, or None if that is not possible.

        The target is this meaning's own unit by default. Values without a unit stay as they are.
        """
        numbers = np.asarray(values, np.float64)
        target = self.unit if target is None else target
        if unit and not target:
            return None
        if (converted := units.convert(numbers, unit, target)) is not None:
            return converted
        amounts = {self.unit: 1.0, **self.conversions} if self.unit else {}
        for first, first_amount in amounts.items():
            if (in_first := units.convert(numbers, unit, first)) is None:
                continue
            for second, second_amount in amounts.items():
                in_second = np.round(in_first / first_amount * second_amount, 12)
                if (converted := units.convert(in_second, second, target)) is not None:
                    return converted
        return None

    def restated(self, unit: str) -> "Meaning | None":
        """Returns the same meaning in another unit, or None if no conversion is known."""
        if unit == self.unit:
            return self
        limits = self.convert([getattr(self, name) for name in LIMITS], self.unit, unit)
        if limits is None or not self.unit:
            return None
        conversions = {}
        for other in (self.unit, *self.conversions):
            amount = self.convert(1.0, unit, other)
            if amount is not None and units.convert(np.ones(1), unit, other) is None:
                conversions[other] = float(amount)
        return replace(
            self,
            unit=unit,
            conversions=conversions,
            other_units=[other for other in self.usual_units if other != unit],
            **dict(zip(LIMITS, limits.tolist(), strict=True)),
        )

    def without_limits(self, unit: str = "") -> "Meaning":
        """Returns what still holds for values whose unit is not understood."""
        unknown: dict[str, Any] = dict.fromkeys(LIMITS, np.nan)
        return replace(self, unit=unit, conversions={}, other_units=[], **unknown)

    @property
    def has_limits(self) -> bool:
        """Whether any of the four limits is known."""
        return not all(np.isnan(getattr(self, name)) for name in LIMITS)

    @property
    def usual_units(self) -> list[str]:
        """The units in which hospitals report this variable."""
        return list(dict.fromkeys([self.unit, *self.other_units, *self.conversions]))

    def takes(self, unit: str) -> bool:
        """Says whether values in this unit can be converted."""
        return self.convert(1.0, unit) is not None

    def unit_in(self, name: str) -> str:
        """Returns the unit that a name ends with, as in "Creatinine (µmol/L)", or ""."""
        return unit_in_name(name, self.usual_units, self.takes)[1]


class Knowledge:
    """The built-in table, and any rows of a user's. `knowledge["lactate"]` looks up a key.

    Attributes:
        extra_rows: The user's rows, as JSON holds them. `Knowledge(extra_rows)` needs no file.
    """

    def __init__(self, extra_rows: Sequence[Row] = ()) -> None:
        self.extra_rows = list(extra_rows)
        self._meanings: dict[str, Meaning] = {}
        self._aliases = Aliases()
        self._keys: dict[tuple[str, str], str | None] = {}
        for row in built_in_rows():
            self._add(row, is_extra=False)
        for row in self.extra_rows:
            self._add(row, is_extra=True)

    @classmethod
    def load(cls, extra_file: str | Path | None = None) -> "Knowledge":
        """Returns the built-in table, with the rows of a user's file added to it."""
        if extra_file is None:
            return _built_in()
        rows = read_rows(Path(extra_file).expanduser())
        try:
            return cls(rows)
        except InputError as error:
            raise InputError(f"{extra_file}: {error}") from None

    def __getitem__(self, key: str) -> Meaning:
        return self._meanings[key]

    def __contains__(self, key: str) -> bool:
        return key in self._meanings

    def keys(self) -> list[str]:
        """Returns the key of every row."""
        return list(self._meanings)

    def find(self, name: str, unit: str = "") -> Meaning | None:
        """Returns what a name means, in the table's unit, or None if there is any doubt.

        Args:
            name: A variable's name, which may end with a unit, or "<variable> = <level>".
            unit: The unit that the data states. One of the wrong kind rules a match out.
        """
        variable, mark, level = name.partition(LEVEL_MARK)
        asked = variable, "" if mark else unit
        if asked not in self._keys:
            self._keys[asked] = self._aliases.key_of(*asked, self._meanings)
        if (key := self._keys[asked]) is None:
            return None
        found = self[key]
        if mark:
            return Meaning(
                key=key + mark + level, words=found.words + mark + level, system=found.system
            )
        return found

    def revised(self, name: str, unit: str, earlier: Meaning | None) -> Meaning | None:
        """Returns what a name means now. A source's own reading stands, unless a user's differs."""
        found, usual = self.find(name, unit), _built_in().find(name, unit)
        if earlier is None or (found and found.key) != (usual and usual.key):
            return found
        changed = {row["key"] for row in self.extra_rows}
        if earlier.key in changed:
            return self[earlier.key]
        return found if earlier.key.partition(LEVEL_MARK)[0] in changed else earlier

    def _add(self, row: Row, is_extra: bool) -> None:
        """Adds a row. If its key is known, the cells that it fills replace the earlier ones."""
        key = row["key"]
        meaning = self._meanings.get(key, Meaning(key=key, words=key.replace("_", " ")))
        if name_key(unit := row.get("unit", meaning.unit)) != name_key(meaning.unit):
            meaning = meaning.restated(unit) or meaning.without_limits(unit)
        cells = {name: cell for name, cell in row.items() if name not in ("aliases", "qualifiers")}
        cells["conversions"] = {**meaning.conversions, **row.get("conversions", {})}
        self._meanings[key] = meaning = replace(meaning, **cells)
        _check(meaning)
        names = [key, *row.get("aliases", ()), *filter(None, [row.get("words")])]
        self._aliases.add(key, names, row.get("qualifiers", ()), meaning.loinc, is_extra)


@functools.cache
def _built_in() -> Knowledge:
    return Knowledge()


def _check(meaning: Meaning) -> None:
    """Refuses a row whose cells contradict each other."""
    limits = [meaning.low, meaning.normal_low, meaning.normal_high, meaning.high]
    known = [limit for limit in limits if not np.isnan(limit)]
    if known != sorted(known):
        raise InputError(
            f"the limits of {meaning.key!r} are out of order: low, normal_low, normal_high and "
            f"high are {', '.join(f'{limit:g}' for limit in limits)}. Correct them."
        )
    if meaning.worse == "both" and np.isnan(limits[1:3]).any():
        raise InputError(
            f"{meaning.key!r} is worse on both sides of a normal range that it lacks. Fill in "
            "normal_low and normal_high."
        )
    if meaning.conversions and not meaning.unit:
        raise InputError(f"{meaning.key!r} has conversions and no unit. Fill in its unit.")
    for unit in meaning.other_units:
        if not meaning.takes(unit):
            raise InputError(
                f"{meaning.key!r} has the other unit {unit!r}, and no conversion to "
                f"{meaning.unit!r} is known. Give it under conversions, with its factor."
            )


def meanings_as_json(meanings: Mapping[str, Meaning | None]) -> dict[str, Any]:
    """Returns what each name was taken for, as a file stores it. An unknown name has None."""
    return {name: meaning and meaning.as_json() for name, meaning in meanings.items()}


def meanings_from_json(stored: Mapping[str, Any]) -> dict[str, Meaning | None]:
    """Reads what `meanings_as_json` returned."""
    return {name: Meaning(**fields) if fields else None for name, fields in stored.items()}
