"""The settings that a sweep searches, as `--search` spells them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, get_args

from clinzoo.datasets.errors import InputError, unknown
from clinzoo.registry import Architecture
from clinzoo.settings import Settings

_SPELLING = "Write NAME=A,B,C for a choice, or NAME=LOW:HIGH or NAME=LOW:HIGH:log for a range."
# These decide which cases are scored, and not how good the model is.
_FIXED = ("seed", "test_share", "measure", "uncertainty_threshold", "expert_accuracy")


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
        kinds = {f.name: f.type for f in fields(Settings) if f.name not in _FIXED}
        if name not in kinds:
            raise InputError(f"--search {text}: {unknown('setting to search', name, kinds)}")
        kind, is_range, log = (
            kinds[name],
            ":" in spelt and name != "backbone",
            spelt.endswith(":log"),
        )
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
            tried = replace(settings, **{name: value})
            if architecture.ignores(name, architecture.recipe(tried)):
                raise InputError(f"--search {name}: it has no effect on this model. Leave it out.")
        return cls(name, values, is_range, log)

    def suggest(self, trial: Any) -> Any:
        """Returns the value that an Optuna trial picks."""
        if not self.is_range:
            return trial.suggest_categorical(self.name, self.values)
        suggest = trial.suggest_int if isinstance(self.values[0], int) else trial.suggest_float
        value = suggest(self.name, *self.values, log=self.log)
        return value if isinstance(value, int) else float(f"{value:.3g}")


def _value(cell: str, kind: Any) -> Any:
    if not cell:
        raise ValueError
    if kind is bool:
        return {"true": True, "false": False}[cell.lower()]
    numbers = [number for number in (int, float) if number in (kind, *get_args(kind))]
    return numbers[0](cell) if numbers else cell


def combinations(space: Sequence[Dimension]) -> float:
    """Returns how many there are; infinitely many with a range."""
    return math.prod(math.inf if d.is_range else len(d.values) for d in space)


def grid(space: Sequence[Dimension]) -> Iterator[dict[str, Any]]:
    """Yields every combination of the choices."""
    for values in product(*(dimension.values for dimension in space)):
        yield {dimension.name: value for dimension, value in zip(space, values, strict=True)}
