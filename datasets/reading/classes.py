"""Columns of labels and answers to class numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.names import name_key, natural_key
from clinzoo.datasets.reading.table import MISSING, Table
from clinzoo.runtime.errors import InputError, listing

MAX_CLASSES = 100
BINARY = ("0", "1")
TRUTH = {
    **dict.fromkeys(["1", "yes", "y", "true", "t"], 1.0),
    **dict.fromkeys(["0", "no", "n", "false", "f"], 0.0),
}


def read_labels(table: Table, name: str) -> NDArray[np.float32]:
    """Returns a column of binary labels as 1 and 0, and NaN where a cell is empty."""
    return _read(table, name, TRUTH, "is not a binary label. Write 1/0, yes/no or true/false")


def read_classes(table: Table, name: str, classes: Sequence[str]) -> NDArray[np.float32]:
    """Returns each cell's position among the classes, and NaN where it is empty."""
    numbers: dict[str, float] = {name_key(name): at for at, name in enumerate(classes)}
    if sorted(classes) == list(BINARY):
        numbers = {word: numbers[f"{truth:.0f}"] for word, truth in TRUTH.items()}
    problem = f"is outside the classes {listing(classes)}. Correct it, or leave the cell empty"
    return _read(table, name, numbers, problem)


def find_classes(table: Table, name: str) -> tuple[str, ...]:
    """Returns the classes that a column holds, sorted; for yes and no in any spelling, 0 and 1."""
    cells = level_cells(table, name)
    missing = cells.str.lower().isin(MISSING)
    if cells[~missing].map(name_key).isin(TRUTH).all():
        return BINARY
    # "None" may be a grade, beside "mild" and "severe".
    known = cells[~missing | (cells.str.lower() == "none")]
    spellings = {name_key(cell): cell for cell in sorted(known, reverse=True)}
    if len(spellings) > MAX_CLASSES or known.str.fullmatch(r"-?[0-9]*[.,][0-9]+").any():
        raise InputError(
            f"{table.path}, column {name!r} holds {len(spellings):,} different values, such as "
            f"{listing(known, 3)}. A label must be one of at most {MAX_CLASSES} classes."
        )
    return tuple(spellings[key] for key in sorted(spellings, key=natural_key))


def position_of(positive: str, classes: Sequence[str], path: Path | str) -> int:
    """Returns which of the classes --positive names."""
    keys = [name_key(name) for name in classes]
    key = name_key(positive)
    if key not in keys and key in TRUTH:
        key = f"{TRUTH[key]:.0f}"
    if key not in keys:
        raise InputError(
            f"--positive is {positive!r}, and the classes of {path} are {listing(classes)}. Give "
            "one of them."
        )
    return keys.index(key)


def check_classes(classes: Sequence[str], path: Path | str) -> None:
    """Refuses fewer than two classes, and one that is named twice."""
    if len(set(map(name_key, classes))) < max(len(classes), 2):
        raise InputError(
            f"{path}: one class only, or one twice: {listing(classes)}. Check the labels, or name "
            "the classes with --classes."
        )


def level_cells(table: Table, name: str) -> "pd.Series[str]":
    """Returns a column's distinct cells, with a spreadsheet's 2.0 as 2."""
    return table.distinct(name).str.replace(r"^(-?[0-9]+)[.,]0+$", r"\1", regex=True)


def _read(table: Table, name: str, numbers: dict[str, float], problem: str) -> NDArray[np.float32]:
    meanings = dict.fromkeys(MISSING, np.nan) | numbers
    keys = level_cells(table, name).map(name_key)
    table.refuse(table.spread(name, ~keys.isin(meanings)), name, problem)
    return table.spread(name, keys.map(meanings)).astype(np.float32)
