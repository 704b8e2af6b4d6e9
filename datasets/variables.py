"""What is known of each variable: its unit, plausible range and how values in a step combine."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.knowledge_table import KNOWLEDGE, built_in_table
from clinzoo.datasets.meanings import Knowledge, Meaning
from clinzoo.datasets.reading.numbers import read_numbers
from clinzoo.datasets.reading.table import read_table

__all__ = ["KNOWLEDGE", "Variable", "read_variables", "source_meanings", "source_variables"]


@dataclass(frozen=True)
class Variable:
    """One row of a variable table. Values within a step are averaged, unless `summed`."""

    name: str
    unit: str = ""
    low: float = -np.inf
    high: float = np.inf
    summed: bool = False

    def as_json(self) -> dict[str, Any]:
        """Returns the fields that are set, as the constructor takes them. JSON has no infinity."""
        fields = {name: np.asarray(value).item() for name, value in asdict(self).items()}
        return {name: value for name, value in fields.items() if value not in (-np.inf, np.inf)}

    def drop_implausible(self, values: NDArray[np.float32]) -> int:
        """Sets the values outside the range to NaN, in place, and returns how many there were."""
        outside = (values < np.float32(self.low)) | (values > np.float32(self.high))
        values[outside] = np.nan
        return int(outside.sum())


def read_variables(path: str | Path) -> list[Variable]:
    """Reads a table with the columns variable, unit, low, high and combine."""
    table = read_table(Path(path), ["variable", "unit", "low", "high", "combine"])
    table.check_unique("variable", ignore_case=True)
    low = np.nan_to_num(read_numbers(table, "low"), nan=-np.inf)
    high = np.nan_to_num(read_numbers(table, "high"), nan=np.inf)
    table.refuse(low > high, "low", "is above `high`. Swap them")
    summed = table.choose("combine", {"": False, "mean": False, "sum": True})
    rows = zip(table.text("variable"), table.text("unit"), low, high, summed, strict=True)
    return [Variable(*row) for row in rows]


def source_meanings(stem: str) -> dict[str, Meaning]:
    """Returns what each name means in a public source, whose table in knowledge/ has this stem."""
    return {row["variable"]: Knowledge.load()[row["key"]] for row in built_in_table(stem)}


def source_variables(stem: str) -> list[Variable]:
    """Returns a public source's variables. Its table leaves empty what variables.csv says."""
    variables = []
    for row in built_in_table(stem):
        meaning = Knowledge.load()[row["key"]]
        unit = row["unit"] or meaning.unit
        meaning = meaning.restated(unit) or meaning
        low, high = float(row["low"] or meaning.low), float(row["high"] or meaning.high)
        variables.append(Variable(row["variable"], unit, low, high, meaning.summed))
    return variables
