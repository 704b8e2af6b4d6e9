"""What the settings classes share: how a setting is declared, and how its value is checked."""

import math
import os
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from clinzoo.runtime.errors import InputError, flag, unknown

LARGEST = 1e38  # that float32 holds


def setting(
    default: Any,
    text: str,
    low: float = 0,
    high: float = LARGEST,
    is_path: bool = False,
    keywords: tuple[str, ...] = (),
) -> Any:
    """Declares a setting with its help text and, for a number, its range.

    A setting that is a path may also be one of some `keywords`. A subclass gives the setting
    another default by a plain assignment.
    """
    facts = {"help": text, "low": low, "high": high, "is_path": is_path, "keywords": keywords}
    return field(default=default, metadata=facts)


class Declaration(NamedTuple):
    """What a setting is, whatever its default. `kind` is its type without None."""

    name: str
    kind: Any
    help: str
    low: float
    high: float
    is_path: bool
    keywords: tuple[str, ...]
    group: str

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    def checked(self, value: Any) -> Any:
        """Returns the value as JSON holds it, or refuses it."""
        if value is None:
            return None
        if self.choices and value not in self.choices:
            raise unknown(flag(self.name), str(value), self.choices)
        if self.kind in (int, float):
            return self._number(value)
        if self.kind is bool:
            if value not in (True, False):
                raise InputError(f"{flag(self.name)} is {value!r}. Give True or False.")
            return bool(value)
        if get_origin(self.kind) is tuple:
            return tuple(np.ravel(value).tolist())
        if self.is_path and value not in self.keywords:
            return str(Path(os.fspath(value)).expanduser().resolve())
        return str(value)

    def _number(self, value: Any) -> float:
        whole = self.kind is int
        valid = isinstance(value, Integral if whole else Real) and math.isfinite(value)
        if valid and self.low <= value <= self.high:
            return self.kind(value)
        kind = "a whole number" if whole else "a number"
        is_open = self.high == LARGEST and not (valid and value > self.high)
        limits = f"of at least {self.low}" if is_open else f"from {self.low} to {self.high}"
        raise InputError(f"{flag(self.name)} is {value!r}. Give {kind} {limits}.")


@dataclass(frozen=True, kw_only=True)
class Part:
    """The settings of one part of a model or of its training.

    Attributes:
        group: The heading under which `--help` lists the settings that a class declares.
    """

    group: ClassVar[str]

    def __post_init__(self) -> None:
        for name, declared in declarations(type(self)).items():
            object.__setattr__(self, name, declared.checked(getattr(self, name)))

    @classmethod
    def implied(cls, given: dict[str, object]) -> dict[str, object]:
        """Returns the defaults that change because of the settings that are given."""
        return {}


def declarations(part: type[Part]) -> dict[str, Declaration]:
    """Returns each setting of a class, as the class or one of its bases declared it."""
    found: dict[str, Declaration] = {}
    for base in reversed(part.__mro__):
        if not issubclass(base, Part):
            continue
        for own in fields(base):
            if own.metadata and own.name not in found:
                is_optional = get_origin(own.type) in (Union, UnionType)
                kind = get_args(own.type)[0] if is_optional else own.type
                found[own.name] = Declaration(own.name, kind, group=base.group, **own.metadata)
    return found
