"""Which tables an export has, and what their columns mean. The fields are export.toml's keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading.record import DateOrder, Decimal
from clinzoo.datasets.reading.rows import FileFormat
from clinzoo.runtime.errors import unknown

TimeUnit = Literal["seconds", "minutes", "hours", "days"]


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """A file, its column of stay ids, and how it is written. With None, the file settles it."""

    file: str
    id: str
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    date_format: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def file_format(self) -> FileFormat:
        return FileFormat(self.encoding, self.sheet)

    @property
    def named(self) -> list[tuple[str, str]]:
        """Each key that names a column, with that column."""
        return [("id", self.id)]

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.named]

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Returns the layout with the defaults for the keys that it leaves open."""
        open_keys = [key.name for key in fields(self) if getattr(self, key.name) is None]
        return replace(self, **{key: defaults[key] for key in open_keys if key in defaults})

    def check_header(self, header: Sequence[str], place: str) -> None:
        """Refuses a key that names no column of the header. `place` is the key's section."""
        present = set(map(name_key, header))
        for key, name in self.named:
            if name_key(name) not in present and not isinstance(name, IfPresent):
                error = unknown(f"column of {self.file}:", name, filter(None, header))
                raise type(error)(f"{place}, `{key}`: {error}")

    def _named(self, keys: Sequence[str], list_key: str) -> list[tuple[str, str]]:
        single = [(key, getattr(self, key)) for key in keys if getattr(self, key) is not None]
        return single + [(list_key, name) for name in getattr(self, list_key) or ()]


@dataclass(frozen=True, kw_only=True)
class StaysLayout(TableLayout):
    """The table with one row a stay."""

    patient: str | None = None
    start: str | None = None
    end: str | None = None
    label: str | None = None
    outcome_time: str | None = None
    positive: str | None = None
    statics: list[str] | None = None

    @property
    def named(self) -> list[tuple[str, str]]:
        return self._named(("id", "patient", "start", "end", "label", "outcome_time"), "statics")


@dataclass(frozen=True, kw_only=True)
class MeasurementsLayout(TableLayout):
    """A long table, which has `variable` and `value`, or a wide one, which has `columns`.

    `units` gives, by variable, the unit of the values that have none of their own.
    """

    time: str
    variable: str | None = None
    value: str | None = None
    unit: str | None = None
    columns: list[str] | None = None
    units: dict[str, str] = field(default_factory=dict)

    @property
    def named(self) -> list[tuple[str, str]]:
        return self._named(("id", "time", "variable", "value", "unit"), "columns")


@dataclass(frozen=True)
class Layout:
    """An export.

    Attributes:
        stays: Its stays.
        measurements: Its tables of measurements.
        written_in: The export.toml, for messages. Without one, the layout is the usual one of
            stays.* and events.*, in which every column is read and the header shows the rest.
    """

    stays: StaysLayout
    measurements: Sequence[MeasurementsLayout]
    written_in: str = ""

    def place(self, number: int | None = None) -> str:
        """Names the section of the stays, or of a table of measurements that is counted from 0."""
        section = "[stays]" if number is None else f"[[measurements]] number {number + 1}"
        return f"{self.written_in}, {section}"

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Layout":
        """Returns the layout with the defaults for the keys that a table leaves open."""
        tables = [table.with_defaults(defaults) for table in self.measurements]
        return replace(self, stays=self.stays.with_defaults(defaults), measurements=tables)

    def for_new_cases(self) -> "Layout":
        """Returns the layout for data that may lack an outcome, a patient or some variables."""
        keys = ("patient", "end", "label", "outcome_time")
        optional: dict[str, Any] = {
            key: IfPresent(name) for key, name in self.stays.named if key in keys
        }
        stays = replace(self.stays, statics=_optional(self.stays.statics), **optional)
        tables = [replace(table, columns=_optional(table.columns)) for table in self.measurements]
        return replace(self, stays=stays, measurements=tables)


def _optional(names: list[str] | None) -> list[str] | None:
    return None if names is None else [IfPresent(name) for name in names]
