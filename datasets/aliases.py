"""Matching a hospital's name for a variable to a row of the knowledge table.

Every word of the name must be accounted for: by one of the row's aliases, by one of its
qualifiers, or as a unit at the end. So "Lactate (arterial)" matches, and "Urine creatinine" does
not. Nothing is matched by similarity.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from clinzoo.datasets.knowledge_table import qualifier_groups
from clinzoo.datasets.reading import units

_IN_BRACKETS = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]\s*")
_LOINC = re.compile(r"(?:loinc\W*)?([0-9]+-[0-9])", re.IGNORECASE)


class Measured(Protocol):
    """What matching needs to know of a row's units."""

    @property
    def unit(self) -> str: ...
    @property
    def usual_units(self) -> list[str]: ...
    def takes(self, unit: str) -> bool: ...


class Alias(NamedTuple):
    """One name of a row. "neutrophils (%)" `needs_unit`: it matches only where one is stated."""

    words: tuple[str, ...]
    needs_unit: bool
    is_extra: bool


class Rank(NamedTuple):
    """How well an alias fits a name. Ranks are compared field by field, and the highest wins."""

    is_exact: bool
    is_extra: bool
    words: int
    needs_unit: bool


@dataclass
class _Names:
    """All the names of one row."""

    aliases: list[Alias] = field(default_factory=list)
    qualifiers: set[str] = field(default_factory=lambda: set(qualifier_groups()["any"]))

    def rank(self, words: tuple[str, ...], has_unit: bool) -> Rank | None:
        """Returns the rank of the alias that fits best, if any accounts for all the words."""
        usable = [alias for alias in self.aliases if has_unit or not alias.needs_unit]
        joined, given = "".join(words), set(words)
        contained = [alias for alias in usable if given.issuperset(alias.words)]
        # A name may hold two aliases of its row, as in "Alanine aminotransferase (ALT)".
        explained = self.qualifiers.union(*(alias.words for alias in contained))
        ranks = [
            Rank(True, alias.is_extra, 0, alias.needs_unit)
            for alias in usable
            if "".join(alias.words) == joined
        ]
        if given <= explained:
            ranks += [Rank(False, a.is_extra, len(a.words), a.needs_unit) for a in contained]
        return max(ranks, default=None)


class Aliases:
    """The names of all rows, by key."""

    def __init__(self) -> None:
        self._names: dict[str, _Names] = {}
        self._codes: dict[str, str] = {}

    def add(
        self, key: str, names: Sequence[str], qualifiers: Sequence[str], loinc: str, is_extra: bool
    ) -> None:
        """Adds names to a row. Those of a user's table, `is_extra`, win over built-in ones."""
        row = self._names.setdefault(key, _Names())
        row.qualifiers.update(word for item in qualifiers for word in words_of(item))
        for name in names:
            found = _IN_BRACKETS.fullmatch(name)
            # A user's alias is a name as their data spells it, so it is taken whole.
            if found and units.is_known(found[2]) and not is_extra and " " in name:
                row.aliases.append(Alias(words_of(found[1]), True, is_extra))
            elif words_of(name):
                row.aliases.append(Alias(words_of(name), False, is_extra))
        if loinc:
            self._codes[loinc] = key

    def key_of(self, name: str, unit: str, rows: Mapping[str, Measured]) -> str | None:
        """Returns the key of the one row that fits best, or None if none does or two tie."""
        if (code := _LOINC.fullmatch(name.strip())) and code[1] in self._codes:
            key = self._codes[code[1]]
            return None if _contradicts(rows[key], unit) else key
        ranks = {}
        words = words_of(name)
        joined, given = "".join(words), set(words)
        for key, names in self._names.items():
            is_near = (
                given.issuperset(alias.words) or joined.startswith("".join(alias.words))
                for alias in names.aliases
            )
            if any(is_near) and (rank := _rank(names, rows[key], name, unit)):
                ranks[key] = rank
        best = [key for key, rank in ranks.items() if rank == max(ranks.values())]
        return best[0] if len(best) == 1 else None


def _rank(names: _Names, row: Measured, name: str, unit: str) -> Rank | None:
    if _contradicts(row, unit):
        return None
    # A row without a unit, such as "troponin", stands for the variable in any unit.
    bare, named_unit = unit_in_name(
        name, row.usual_units, row.takes if row.unit else units.is_known
    )
    has_unit = bool(unit) and row.takes(unit)
    ranks = [names.rank(words_of(name), has_unit)]
    if named_unit:
        ranks.append(names.rank(words_of(bare), True))
    return max(filter(None, ranks), default=None)


def _contradicts(row: Measured, unit: str) -> bool:
    """Says whether the data's unit shows another variable, as "RR" in mmHg is no breathing rate."""
    return bool(row.unit) and units.is_known(unit) and not row.takes(unit)


def words_of(name: str) -> tuple[str, ...]:
    """Returns a name's words in lower case. A sign that changes the meaning counts as a word."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return tuple(re.findall(r"[^\W_]+|[%#<>+/^*]", folded))


def unit_in_name(name: str, usual: Sequence[str], takes: Callable[[str], bool]) -> tuple[str, str]:
    """Returns a name without the unit at its end, and that unit. The unit is "" if there is none.

    Without brackets only a usual unit counts, because the "min" of "ptt_min" is no minute.

    Args:
        name: A variable's name.
        usual: The units in which that variable is usually reported.
        takes: Says whether the variable can be in some unit at all.
    """
    if (found := _IN_BRACKETS.fullmatch(name)) and takes(found[2].strip()):
        return found[1], found[2].strip()
    for separator in re.finditer(r"[\s_,]+", name):
        ending = name[separator.end() :]
        for spelling in (ending, ending.replace("_", "/")):
            for unit in usual:
                if units.is_same(spelling, unit):
                    return name[: separator.start()], unit
    return name, ""
