"""How a source put raw observations into steps, so that a deployed model can do the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clinzoo.datasets.meanings import LEVEL_MARK, Meaning
from clinzoo.datasets.names import name_key
from clinzoo.datasets.variables import Variable, read_variables, source_variables

# By source, the stem of its table of variables in knowledge/.
_TABLES = {
    "physionet2012": "physionet2012",
    "physionet2019": "physionet2019",
    **dict.fromkeys(("mimic3", "mimic4", "meds"), "icu_variables"),
}


class Feed(NamedTuple):
    """Where one variable of a series comes from.

    Attributes:
        variable: The variable, with its plausible range and its way of combining.
        observed: The name of its observations.
        level: If their values are text, the one that counts as 1. Any other counts as 0.
    """

    variable: Variable
    observed: str
    level: str | None


@dataclass(frozen=True, kw_only=True)
class Binning:
    """A source's rules. A variable that they do not list is averaged, and has no limits.

    It is stored as `binning` in a cohort's origin and in schema.json, as `vars` returns it.

    Attributes:
        variables: The variables of the series, each with the fields of `Variable`.
        statics: The same for the statics that have a plausible range.
        levels: By variable whose values are text, its levels.
        drops_copies: Whether equal values of one variable at one time count once.
        includes_end: Whether a value exactly at the window's end counts in its last step.
        is_assumed: Whether the data came in steps already, and did not say how they were made.
    """

    variables: Sequence[Mapping[str, Any]] = field(default_factory=list)
    statics: Sequence[Mapping[str, Any]] = field(default_factory=list)
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    drops_copies: bool = True
    includes_end: bool = False
    is_assumed: bool = False

    @classmethod
    def of_source(cls, source: str, options: Mapping[str, Any]) -> "Binning | None":
        """Returns the rules of a source that was read with some options, if those tell them."""
        reading = options.get("reading") or {}
        if reading.get("variables"):
            return cls(variables=reading["variables"], levels=reading.get("levels", {}))
        if source in (*_TABLES, "tensors") and options.get("variables"):
            table = read_variables(options["variables"])
        elif source in _TABLES:
            table = source_variables(_TABLES[source])
        else:
            return None
        rows = [variable.as_json() for variable in table]
        if source == "physionet2012":
            # Its table has the statics too, and its records include their last minute, 48:00.
            is_whole = options.get("hours") == 48
            return cls(variables=rows, statics=rows, drops_copies=False, includes_end=is_whole)
        # Tensors never were observations, so their new cases are read like `events`.
        return cls(variables=rows, drops_copies=source == "tensors")

    @classmethod
    def assumed(cls, meanings: Mapping[str, Meaning | None]) -> "Binning":
        """Returns the rules for data that came in steps: amounts, such as urine, are summed."""
        summed = [name for name, meaning in meanings.items() if meaning and meaning.summed]
        return cls(variables=[{"name": name, "summed": True} for name in summed], is_assumed=True)

    def variable(self, name: str) -> Variable:
        """Returns the rule of a variable of the series."""
        return _find(self.variables, name)

    def static(self, name: str) -> Variable:
        """Returns the plausible range of a static."""
        return _find(self.statics, name)

    def feeds(self, names: Sequence[str]) -> list[Feed]:
        """Returns where each of some variables of the series comes from."""
        of_levels = {
            observed + LEVEL_MARK + level: (observed, level)
            for observed, levels in self.levels.items()
            for level in levels
        }
        return [Feed(self.variable(name), *of_levels.get(name, (name, None))) for name in names]


def _find(rows: Sequence[Mapping[str, Any]], name: str) -> Variable:
    row = next((row for row in rows if name_key(row["name"]) == name_key(name)), {})
    return Variable(**{**row, "name": name})
