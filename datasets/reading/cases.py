"""The columns that say whose a case is, and which group and split it is in."""

from typing import Any

from numpy.typing import NDArray

from clinzoo.datasets.cohort import SPLITS
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.classes import level_cells
from clinzoo.datasets.reading.table import MISSING, Table


def read_patients(table: Table, name: str) -> NDArray[Any]:
    """Returns each row's patient."""
    unnamed = table.spread(name, table.distinct(name).str.lower().isin(MISSING))
    table.refuse(unnamed, name, "names no patient. Fill it in: splits go by patient")
    return table.text(name)


def read_groups(table: Table, name: str) -> dict[str, NDArray[Any]]:
    """Returns the column under its name, if there is one, with "" where the group is unknown."""
    if name not in table:
        return {}
    cells = level_cells(table, name)
    spellings = cells.groupby(cells.map(name_key)).transform("min")
    return {str(name): table.spread(name, spellings.mask(cells.str.lower().isin(MISSING), ""))}


def read_split(table: Table) -> NDArray[Any] | None:
    """Returns the column `split`, if there is one."""
    return table.choose("split", {name: name for name in SPLITS}) if "split" in table else None
