"""What a deployed model takes in, and what it says of doubtful input.

The SQL, the SavedModel's signature `observations` and the acceptance kit are all made from this.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from clinzoo.datasets.binning import Binning, Feed
from clinzoo.datasets.doubt_limits import FarLimits, SpanLimits
from clinzoo.datasets.names import is_used
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.stays import CLOCK
from clinzoo.datasets.variables import Variable

# Beyond this, a number does not fit in a model's 32 bits. It then counts as not measured.
LARGEST = 1e38
NO_LIMITS = (-LARGEST, LARGEST)


def limits_of(variable: Variable) -> tuple[float, float]:
    """Returns the lowest and the highest value that count, both finite."""
    return max(variable.low, -LARGEST), min(variable.high, LARGEST)


class Checked(NamedTuple):
    """A variable or static whose values are compared with the training range."""

    name: str
    is_static: bool
    limits: FarLimits


@dataclass(frozen=True)
class Intake:
    """A model's inputs, as raw observations.

    Attributes:
        schema: The model's inputs, in steps.
        binning: How observations become those.
        used: The variables and statics that the model reads. None means all.
    """

    schema: Schema
    binning: Binning
    used: Collection[str] | None

    @classmethod
    def of(cls, schema: Schema, used: Collection[str] | None) -> "Intake":
        """Returns the intake of a run whose schema records its binning."""
        return cls(schema, Binning(**schema.binning), used)

    @property
    def is_rolling(self) -> bool:
        return self.schema.rolling

    @property
    def clock(self) -> str | None:
        """The static that a rolling model gets from the time, and not from the user."""
        return CLOCK if self.is_rolling and CLOCK in self.schema.static_names else None

    @property
    def window_hours(self) -> float:
        return self.schema.steps * self.schema.step_hours

    @cached_property
    def feeds(self) -> list[Feed]:
        """One for each variable of the series, whether the model reads it or not."""
        return self.binning.feeds(self.schema.variables)

    @cached_property
    def statics(self) -> list[str]:
        """The statics that the model reads, and that the user gives."""
        return [n for n in self.schema.static_names if self.reads(n) and n != self.clock]

    @property
    def has_text(self) -> bool:
        """Whether some observations have text for a value, so that all values come as text."""
        return any(feed.level is not None for feed in self.feeds)

    @property
    def reads_series(self) -> bool:
        return any(map(self.reads, self.schema.variables))

    @cached_property
    def levels_read(self) -> dict[str, list[str]]:
        """By text variable that the model reads, all of its levels."""
        read = [feed for feed in self.feeds if self.reads(feed.variable.name)]
        return {f.observed: [*self.binning.levels[f.observed]] for f in read if f.level is not None}

    @cached_property
    def checked(self) -> list[Checked]:
        """What is compared with the training range, in the order in which a warning names it."""
        found = []
        for kind, names in (("series", self.schema.variables), ("static", self.statics)):
            for name in filter(self.reads, names):
                if usual := self.schema.ranges[kind].get(name):
                    found.append(Checked(name, kind == "static", FarLimits.of(*usual)))
        return found

    @cached_property
    def limited_statics(self) -> list[str]:
        """Those of the statics that have a plausible range."""
        numbers = [name for name in self.statics if name not in self.schema.categories]
        return [name for name in numbers if limits_of(self.binning.static(name)) != NO_LIMITS]

    def reads(self, name: str) -> bool:
        return is_used(name, self.used)

    def spellings(self, static: str) -> dict[str, str]:
        """Returns, by text that a category may come as, its level. A code stands for its level."""
        codes = self.schema.categories[static]
        numbered = {level: level for level in codes if level.isdigit()}
        numbers = numbered or {str(code): level for level, code in codes.items()}
        # A column of floating-point numbers may spell 1 as 1.0.
        decimals = {f"{number}.0": level for number, level in numbers.items()}
        own = {level: level for level in codes}
        return own | {
            text: level for text, level in (numbers | decimals).items() if text not in own
        }

    @property
    def early_ends(self) -> dict[int, float]:
        """By step from 1 in which a stay's data should not end, the hour at which it ends."""
        step_hours, limit = self.schema.step_hours, SpanLimits.of(self.schema).ends_before
        ends = {at + 1: at * step_hours + step_hours for at in range(self.schema.steps)}
        return {step: hours for step, hours in ends.items() if hours < limit}

    @property
    def late_begins(self) -> dict[int, float]:
        """By step from 1 in which a stay's data should not begin, the hour at which it begins."""
        step_hours, limit = self.schema.step_hours, SpanLimits.of(self.schema).begins_after
        begins = {at + 1: at * step_hours for at in range(self.schema.steps)}
        return {step: hours for step, hours in begins.items() if hours > limit}

    @property
    def lasts_past(self) -> float:
        """The hour after which a stay's data go on for long past the window."""
        return SpanLimits.of(self.schema).lasts_past

    @property
    def too_soon(self) -> str:
        """The warning of a stay that has no risk yet."""
        if self.is_rolling:
            return f"no risk: the first {self.schema.step_hours:g} h of the stay are not over"
        return "no risk: the stay has not begun"
