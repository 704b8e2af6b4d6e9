"""The settings that a sweep searches, as `--search` spells them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from clinzoo.architecture import Architecture
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.settings import Settings
from clinzoo.settings.flat import DECLARATIONS

_SPELLING = "Write NAME=A,B,C for a choice, or NAME=LOW:HIGH or NAME=LOW:HIGH:log for a range."
# These decide which cases are scored, and not how good the model is.
_FIXED = (
    *("seed", "test_share", "split_by", "test_values"),
    *("measure", "uncertainty_threshold", "expert_accuracy"),
)


@dataclass(frozen=True)
class Dimension:
    """A setting's choices, or if it `is_range` its two ends."""

    name: str
    values: tuple[Any, ...]
    is_range: bool
    log: bool

    @classmethod
    def parse(cls, text: str, settings: Settings, architecture: Architecture) -> "Dimension":
        name, _, spelt = (part.strip() for part in text.partition("="))
        name = name.replace("-", "_").lower()
        kinds = {name: own.kind for name, own in DECLARATIONS.items() if name not in _FIXED}
        if name not in kinds:
            raise InputError(f"--search {text}: {unknown('setting to search', name, kinds)}")
        kind, log = kinds[name], spelt.endswith(":log")
        is_range = ":" in spelt and kind is not str
        cells = spelt.removesuffix(":log").split(":" if is_range else ",")
        try:
            values = tuple(dict.fromkeys(_value(cell.strip(), kind) for cell in cells))
            if is_range:
                low, high = values
                if isinstance(low, str | bool) or not (0 if log else -math.inf) < low < high:
                    raise ValueError
        except (ValueError, KeyError, TypeError):
            raise InputError(f"--search {text} cannot be read. {_SPELLING}") from None
        for value in values:
            tried = settings.but(**{name: value})
            if architecture.ignores(name, architecture.recipe(tried)):
                raise InputError(f"--search {name}: it has no effect on this model. Leave it out.")
        return cls(name, values, is_range, log)

    def draw(self, random: np.random.Generator) -> Any:
        """Returns a value at random. One from a range is whole, or has three digits."""
        if not self.is_range:
            return self.values[random.integers(len(self.values))]
        low, high = self.values
        value = (
            np.exp(random.uniform(*np.log(self.values))) if self.log else random.uniform(low, high)
        )
        rounded = round(value) if isinstance(low, int) else float(f"{value:.3g}")
        return min(max(rounded, low), high)

    def position(self, value: Any) -> list[float]:
        """Returns where a value is: from 0 to 1 in a range, or as a flag for each choice."""
        if not self.is_range:
            return [0.5 * (value == choice) for choice in self.values]
        low, high, own = (math.log(x) if self.log else x for x in (*self.values, value))
        return [(own - low) / (high - low)]


def _value(cell: str, kind: Any) -> Any:
    if not cell:
        raise ValueError
    if kind is bool:
        return {"true": True, "false": False}[cell.lower()]
    return kind(cell) if kind in (int, float) else cell


def combinations(space: Sequence[Dimension]) -> float:
    """Returns how many there are; infinitely many with a range."""
    return math.prod(math.inf if d.is_range else len(d.values) for d in space)


def grid(space: Sequence[Dimension]) -> Iterator[dict[str, Any]]:
    """Yields every combination of the choices."""
    for values in product(*(dimension.values for dimension in space)):
        yield {dimension.name: value for dimension, value in zip(space, values, strict=True)}
