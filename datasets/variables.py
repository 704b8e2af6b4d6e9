"""What is known of each variable: its unit, plausible range and how values in a step combine."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.reading.numbers import read_numbers
from clinzoo.datasets.reading.table import read_table

KNOWLEDGE = Path(__file__).parent / "knowledge"


@dataclass(frozen=True)
class Variable:
    """One row of a variable table. Values within a step are averaged, unless `summed`."""

    name: str
    unit: str = ""
    low: float = -np.inf
    high: float = np.inf
    summed: bool = False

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
