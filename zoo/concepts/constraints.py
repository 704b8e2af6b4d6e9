"""What a user says the model may be: its grouping, its forbidden terms and its signs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.derived import Formulas, derivable, inputs_of, without_inputs
from clinzoo.concepts.plausibility import table_signs
from clinzoo.concepts.vocabulary import DIRECTIONS, HABITS
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.table import read_table
from clinzoo.datasets.schema import Schema
from clinzoo.runtime.errors import InputError, listing, unknown
from clinzoo.settings import Settings
from clinzoo.settings.terms import (
    LEARNED_GROUPING,
    ConceptSearchSettings,
    RuleSettings,
    SearchSettings,
    TermSettings,
)

_UNLISTED = "other"


@dataclass(frozen=True)
class Constraints:
    """The settings about variables, with each name spelt as the schema spells it.

    Attributes:
        grouping: Each variable's concept, or nothing if the user gave none.
        forbidden: The variables that play no part.
        signs: 1 for a variable whose rise may never lower the risk, and -1 for the reverse.
        habits: Whether terms may be about when something was measured.
        plausible: Whether the knowledge table gives signs too.
        formulas: The derived variables that the model may use.
    """

    grouping: Mapping[str, str]
    forbidden: Sequence[str]
    signs: Mapping[str, int]
    habits: bool
    plausible: bool
    formulas: Formulas

    @classmethod
    def of(cls, own: TermSettings, schema: Schema) -> "Constraints":
        """Reads and checks the settings. Only a search has signs and a grouping."""
        settings = Settings(**vars(own)).of(ConceptSearchSettings)
        is_search = isinstance(own, SearchSettings)
        plausible = isinstance(own, RuleSettings) and settings.plausible
        formulas = derivable(schema, plausible)
        given = [*schema.variables, *schema.static_names]
        names = {name_key(name): name for name in (*given, *formulas)}

        def spelt(typed: Sequence[str], place: str) -> list[str]:
            if wrong := [name for name in typed if name_key(name) not in names]:
                raise InputError(f"{place}: {unknown('variable', wrong[0], names.values())}")
            return [names[name_key(name)] for name in typed]

        forbidden = spelt(settings.forbid, "--forbid")
        raising = spelt(settings.raises_risk, "--raises-risk")
        lowering = spelt(settings.lowers_risk, "--lowers-risk")
        if both := set(raising) & set(lowering):
            raise InputError(f"{listing(both)} cannot both raise and lower the risk. Choose one.")
        if unordered := {*raising, *lowering} & set(schema.categories):
            raise InputError(f"{listing(unordered)}: a category has no direction. Give it no sign.")
        if set(forbidden) >= set(given):
            raise InputError("--forbid names every variable. Leave some to learn from.")
        # A sign or a ban on a variable would not hold for what is derived from it.
        signs = dict.fromkeys(raising, 1) | dict.fromkeys(lowering, -1)
        steered = [*forbidden, *(name for name in signs if name not in formulas)]
        formulas = without_inputs(formulas, steered) if is_search and settings.plain_terms else {}
        grouping: dict[str, str] = {}
        if settings.grouping not in (None, LEARNED_GROUPING):
            listed = _read_grouping(Path(settings.grouping), spelt)
            grouping, formulas = _with_derived(dict.fromkeys(given, _UNLISTED) | listed, formulas)
        return cls(grouping, forbidden, signs, settings.habits, plausible, formulas)

    def allows(self, terms: pd.DataFrame) -> NDArray[np.bool_]:
        """Says which terms may play any part, in the model or in its teacher."""
        is_barred_habit = terms["summary"].isin(HABITS) & (not self.habits)
        return (~(terms["variable"].isin(self.forbidden) | is_barred_habit)).to_numpy()

    def signs_of(self, terms: pd.DataFrame, schema: Schema) -> NDArray[np.float64]:
        """Returns the sign that each term's weight must have, 0 for either, or NaN for neither.

        A user's sign takes the place of the knowledge table's. Under a sign, a trend or a variance
        could break it with either weight. The schema has any derived variables too.
        """
        usual = table_signs(terms, schema) if self.plausible else np.zeros(len(terms))
        given = terms["variable"].map(self.signs).astype(float)
        is_given = given.notna() & ~terms["summary"].isin(HABITS)
        return np.where(is_given, given * terms["summary"].map(DIRECTIONS), usual)


def _read_grouping(path: Path, spelt: Callable[[Sequence[str], str], list[str]]) -> dict[str, str]:
    table = read_table(path, ["variable", "concept"])
    table.check_unique("variable", ignore_case=True)
    table.refuse(table.text("concept") == "", "concept", "is empty. Name the concept")
    concepts = pd.Series(table.text("concept"))
    concepts = concepts.groupby(concepts.map(name_key)).transform("first")
    rows = zip(table.rows, table.text("variable"), concepts, strict=True)
    return {spelt([name], f"{table.path}, row {row}")[0]: concept for row, name, concept in rows}


def _with_derived(
    grouping: dict[str, str], formulas: Formulas
) -> tuple[dict[str, str], dict[str, str]]:
    """An unlisted derived variable joins its inputs, and is left out if their concepts differ."""
    for name, formula in formulas.items():
        if len(concepts := {grouping[source] for source in inputs_of(formula)}) == 1:
            grouping.setdefault(name, concepts.pop())
    return grouping, {name: formula for name, formula in formulas.items() if name in grouping}
