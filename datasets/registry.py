"""The sources by name, and `load_data`.

A source is a function in `sources/`. It takes a path first, if it reads files, and as keywords
the `SourceOptions` that it understands.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from clinzoo.datasets import prepared
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError, flag, unknown
from clinzoo.datasets.options import IfPresent, SourceOptions

SOURCES = {
    "simulated-icu": "simulated_icu:load",
    "physionet2012": "physionet2012:load",
    "physionet2019": "physionet2019:load",
    "mimic3": "mimic:load_mimic3",
    "mimic4": "mimic:load_mimic4",
    "meds": "meds:load",
    "tensors": "tensors:load",
    "events": "events:load",
    "simulated-expert": "simulated_expert:load",
    "compas": "compas:load_madras",
    "compas-crowd": "compas:load_crowd",
    "table": "table:load",
    "gaussians": "gaussians:load",
    "lidc": "lidc:load",
    "simulated-images": "simulated_images:load",
    "cifar10": "photos:load_cifar10",
    "cifar10h": "photos:load_cifar10h",
    "svhn": "photos:load_svhn",
    "images": "graded_images:load",
}

# These describe one set of files, so they do not pass from training data to other data.
NOT_INHERITED = ("labels", "date_order", "decimal")
_PATHS = ("variables", "items", "labels")


@dataclass(frozen=True)
class Source:
    """A source's function and path, parsed from `name`, `name:PATH` or `FILE.npz`."""

    spelling: str
    name: str
    read: Callable[..., Cohort]
    path: Path | None

    @classmethod
    def parse(cls, source: str | Path) -> "Source":
        spelling = str(source)
        name, _, location = spelling.partition(":")
        if name.lower() in SOURCES:
            read = resolve_name(f"clinzoo.datasets.sources.{SOURCES[name.lower()]}")
            parsed = cls(spelling, name.lower(), read, _existing(location) if location else None)
        elif spelling.lower().endswith(".npz"):
            parsed = cls(spelling, "a prepared file", prepared.load, _existing(spelling))
        elif Path(spelling).exists():
            raise InputError(
                f"Say what kind of data {spelling} holds, as in physionet2012:{spelling}. "
                f"The kinds are: {', '.join(SOURCES)}."
            )
        else:
            raise unknown("source", name, [*SOURCES, "FILE.npz"])
        parsed._check_path()
        return parsed

    @property
    def defaults(self) -> dict[str, Any]:
        """The options that the source understands, with their defaults."""
        parameters = inspect.signature(self.read).parameters.values()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

    def load(self, options: Mapping[str, Any], like: Mapping[str, Any] | None = None) -> Cohort:
        """Reads the cohort with `options`, and for the rest with the options `like` other data."""
        defaults = self.defaults
        if foreign := [flag(k) for k, v in options.items() if k not in defaults and v is not None]:
            accepted = ", ".join(map(flag, defaults)) or "no options"
            raise InputError(f"Leave out {', '.join(foreign)}: {self.name} takes {accepted}.")
        options = SourceOptions(**options).given()
        inherited = {k: _inherited(k, v) for k, v in (like or {}).items() if k not in NOT_INHERITED}
        chosen = {name: options.get(name, inherited.get(name, d)) for name, d in defaults.items()}
        cohort = self.read(*([self.path] if self.path else []), **chosen)
        used = {name: _stored(name, value) for name, value in chosen.items() if value is not None}
        origin = replace(
            cohort.origin,
            source=self.spelling,
            location=str(self.path.resolve()) if self.path else None,
            options={**cohort.origin.options, **used},
        )
        if not len(cohort):
            flow = "".join(f" {rule}: {left:,}." for rule, left in origin.flow.items())
            raise InputError(f"{self.spelling} has no cases.{flow} Check the path and the options.")
        return replace(cohort, origin=origin)

    def _check_path(self) -> None:
        path = inspect.signature(self.read).parameters.get("path")
        if self.path and not path:
            raise InputError(f"{self.name} reads no files. Write it without a path.")
        if path and not self.path and path.default is path.empty:
            raise InputError(f"{self.name} needs a path. Write it as {self.name}:PATH.")


def load_data(source: str | Path, **options: Any) -> Cohort:
    """Reads a cohort.

    Args:
        source: `name`, `name:PATH`, or the path of a prepared .npz.
        **options: The flags of scripts/prepare.py, such as `hours=24`.

    Raises:
        InputError: The data cannot be read. The message names the place and the cure.
    """
    return Source.parse(source).load(options)


def _inherited(option: str, value: Any) -> Any:
    """New cases may lack a column, such as the label, that the training data had."""
    if option in ("categorical", "ignore_columns", "rater_columns"):
        return [IfPresent(name) for name in value]
    return IfPresent(value) if option.endswith(("_column", "_rater")) else value


def _stored(option: str, value: Any) -> Any:
    """An option's value as JSON holds it, and as it reads from any working folder."""
    return str(Path(value).resolve()) if option in _PATHS else np.asarray(value).tolist()


def _existing(location: str) -> Path:
    path = Path(location).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    return path
