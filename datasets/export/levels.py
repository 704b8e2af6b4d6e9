"""Variables whose values are text. Each level becomes a variable of its own, such as "AVPU = V"."""

from collections.abc import Collection, Sequence

import pandas as pd

from clinzoo.datasets.export import stand_ins
from clinzoo.datasets.export.names import commonest_spellings
from clinzoo.datasets.meanings import LEVEL_MARK, Knowledge
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.cells import parse_cells
from clinzoo.datasets.reading.classes import level_cells
from clinzoo.datasets.reading.record import Reading
from clinzoo.datasets.reading.table import column_table
from clinzoo.datasets.variables import Variable
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

MAX_LEVELS = 20


def level_names(variable: str, reading: Reading) -> list[str]:
    """Returns the cohort's variables that a variable gives: its levels, or else itself."""
    if variable not in reading.levels:
        return [variable]
    return [variable + LEVEL_MARK + level for level in reading.levels[variable]]


def with_levels(kinds: pd.DataFrame) -> pd.DataFrame:
    """Adds each kind's `level`, which is "" for a gap, and whether it `is_number` or `is_word`."""
    table = column_table("value", kinds["spelling"])
    cells, levels = parse_cells(table, "value"), level_cells(table, "value")
    return kinds.assign(
        level=table.spread("value", levels.mask(levels.str.lower().isin(stand_ins.NO_ENTRY), "")),
        is_number=table.spread("value", cells.is_number),
        is_word=table.spread("value", cells.is_word),
    ).astype({"level": str})


def find_levels(
    kinds: pd.DataFrame, known: Sequence[Variable], declared: Collection[str], knowledge: Knowledge
) -> dict[str, list[str]]:
    """Returns the levels of each variable that is text. Free text has none.

    A variable is text if --categorical names it, or if it has words, no number and no unit.
    """
    declared = set(map(name_key, declared))
    found = {}
    for position, own in kinds[kinds["level"] != ""].groupby("position"):
        variable = known[int(str(position))]
        is_declared = name_key(variable.name) in declared
        if not (is_declared or _is_text(variable, own, knowledge)):
            continue
        levels = [spellings[0] for spellings in commonest_spellings(own["level"], own["copies"])]
        is_measured = own["spelling"].isin(stand_ins.NUMBERS).any()
        if is_declared and (is_measured or len(levels) > MAX_LEVELS):
            raise InputError(
                f"--categorical names {variable.name!r}, whose values are too varied. A variable "
                f"may have {MAX_LEVELS} levels, which are words or whole numbers below 100."
            )
        if len(levels) > MAX_LEVELS:
            log.warning(
                "%r has %d different texts, and a variable may have %d levels. It is taken for "
                "free text and left out. To use it, group its texts into fewer levels.",
                *(variable.name, len(levels), MAX_LEVELS),
            )
            levels = []
        else:
            log.info("%r is text, with the levels %s.", variable.name, listing(levels, MAX_LEVELS))
        found[variable.name] = levels
    return found


def warn_of_unseen_levels(kinds: pd.DataFrame, known: Sequence[Variable], reading: Reading) -> None:
    """Names the levels of new data that the training data lacked."""
    for position, variable in enumerate(known):
        levels = reading.levels.get(variable.name)
        if not levels or is_unused(variable.name, reading):
            continue
        own = kinds[(kinds["position"] == position) & (kinds["level"] != "")]
        found = own["level"].mask(own["spelling"].isin(stand_ins.NUMBERS), "a number")
        keys = set(map(name_key, levels))
        if unseen := [level for level in found.unique() if name_key(level) not in keys]:
            log.warning(
                "%r has levels that the training data lacked: %s. They count as none of %s.",
                *(variable.name, listing(unseen), listing(levels, MAX_LEVELS)),
            )


def is_unused(variable: str, reading: Reading) -> bool:
    """Says whether the model reads neither a variable nor any of its levels."""
    return all(map(reading.is_unused, level_names(variable, reading)))


def _is_text(variable: Variable, kinds: pd.DataFrame, knowledge: Knowledge) -> bool:
    if kinds["is_number"].any() or not kinds["is_word"].any():
        return False
    # A laboratory test whose only result is "haemolysed" is still a measurement.
    meaning = knowledge.find(variable.name)
    return not (variable.unit or (kinds["stated"] != "").any() or (meaning and meaning.unit))
