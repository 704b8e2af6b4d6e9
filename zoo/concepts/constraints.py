"""What a user says the model may be: its grouping, its forbidden terms and its signs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.vocabulary import DIRECTIONS, HABITS
from clinzoo.datasets.errors import InputError, listing, unknown
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.table import read_table
from clinzoo.datasets.schema import Schema
from clinzoo.settings import Settings

_UNLISTED = "other"


@dataclass(frozen=True)
class Constraints:
    """The settings about variables, with each name spelt as the schema spells it.

    Attributes:
        grouping: Each variable's concept, or nothing if the user gave none.
        forbidden: The variables that play no part.
        signs: 1 for a variable whose rise may never lower the risk, and -1 for the reverse.
        habits: Whether terms may be about when something was measured.
    """

    grouping: Mapping[str, str]
    forbidden: Sequence[str]
    signs: Mapping[str, int]
    habits: bool

    @classmethod
    def of(cls, settings: Settings, schema: Schema) -> "Constraints":
        """Reads and checks the settings."""
        names = {name_key(name): name for name in (*schema.variables, *schema.static_names)}

        def spelt(given: Sequence[str], place: str) -> list[str]:
            if wrong := [name for name in given if name_key(name) not in names]:
                raise InputError(f"{place}: {unknown('variable', wrong[0], names.values())}")
            return [names[name_key(name)] for name in given]

        forbidden = spelt(settings.forbid, "--forbid")
        raising = spelt(settings.raises_risk, "--raises-risk")
        lowering = spelt(settings.lowers_risk, "--lowers-risk")
        if both := set(raising) & set(lowering):
            raise InputError(f"{listing(both)} cannot both raise and lower the risk. Choose one.")
        if unordered := {*raising, *lowering} & set(schema.categories):
            raise InputError(f"{listing(unordered)}: a category has no direction. Give it no sign.")
        if set(forbidden) == set(names.values()):
            raise InputError("--forbid names every variable. Leave some to learn from.")
        grouping = {}
        if settings.grouping:
            table = read_table(Path(settings.grouping), ["variable", "concept"])
            table.check_unique("variable", ignore_case=True)
            table.refuse(table.text("concept") == "", "concept", "is empty. Name the concept")
            concepts = pd.Series(table.text("concept"))
            concepts = concepts.groupby(concepts.map(name_key)).transform("first")
            grouping = dict.fromkeys(names.values(), _UNLISTED)
            for row, name, concept in zip(
                table.rows, table.text("variable"), concepts, strict=True
            ):
                grouping[spelt([name], f"{table.path}, row {row}")[0]] = concept
        signs = dict.fromkeys(raising, 1) | dict.fromkeys(lowering, -1)
        return cls(grouping, forbidden, signs, settings.habits)

    def allows(self, terms: pd.DataFrame) -> NDArray[np.bool_]:
        """Says which terms may be used. Under a sign, a trend or a variance could break it."""
        is_habit = terms["summary"].isin(HABITS)
        breaks_sign = terms["variable"].isin(self.signs) & ~terms["summary"].isin(DIRECTIONS)
        barred = terms["variable"].isin(self.forbidden) | (breaks_sign & ~is_habit)
        return (~(barred | (is_habit & (not self.habits)))).to_numpy()

    def signs_of(self, terms: pd.DataFrame) -> NDArray[np.float64]:
        """Returns the sign that each term's weight must have, or 0."""
        signs = terms["variable"].map(self.signs) * terms["summary"].map(DIRECTIONS)
        return signs.fillna(0).to_numpy(float)
