"""The terms that a search may choose among, each with the sign that its weight must have."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.calculator import Calculator, Features
from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.derived import inputs_of, is_merger
from clinzoo.concepts.grid import Grid, PlainGrid
from clinzoo.concepts.plausibility import is_event
from clinzoo.concepts.selection import varies
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import HABITS, KEYS, PLAIN_HABITS
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.runtime.errors import InputError
from clinzoo.settings.terms import ConceptSearchSettings


class Candidates:
    """The candidates of one cohort.

    Attributes:
        features: The terms that the model may have. `widen` adds to them.
        signs: For each, 1 or -1 if its weight may not be of the other sign, and else 0.
    """

    features: Features
    signs: Floats

    def __init__(self, schema: Schema, settings: ConceptSearchSettings, train: Cohort) -> None:
        self.settings, self.labels = settings, train.label
        self.constraints = Constraints.of(settings, schema)
        self.calculator = Calculator(schema, train, settings.log_scales, self.constraints.formulas)
        self.grid = Grid(self.calculator, settings.gradual_thresholds)
        if settings.plain_terms:
            self.grid = PlainGrid(self.calculator, settings.gradual_thresholds, settings.plausible)
        self._tried = pd.DataFrame(columns=KEYS)

    def start(self) -> Features:
        """Computes the first candidates. It returns all terms that a teacher may read."""
        grid = self.grid.start()
        self._tried = grid = grid[self.constraints.allows(grid)]
        everything = self.calculator.features(grid)
        source = self.calculator.train.origin.source
        if not varies(everything.values).any():
            raise InputError(f"The cases of {source} are all alike. Check its values.")
        self.features, self.signs = self._admitted(everything)
        if not len(self.signs):
            raise InputError(
                f"In {source}, every term goes against the sign that it must have. Check the "
                "labels and any signs given, or pass --no-plausible."
            )
        return everything

    def widen(self, terms: NDArray[np.intp]) -> None:
        """Adds the neighbours of the candidates at these positions."""
        near = self.grid.near(self.features.table.iloc[terms])
        listed = pd.concat([self._tried, near])
        near = near[~listed.duplicated().to_numpy()[len(self._tried) :]]
        self._tried = pd.concat([self._tried, near])
        if len(near):
            features, signs = self._admitted(self.calculator.features(near))
            self.features, self.signs = self.features + features, np.append(self.signs, signs)

    def signs_of(self, features: Features) -> Floats:
        """Returns each term's sign, 0 if it is free, or NaN if the model may not have the term."""
        signs = self.constraints.signs_of(features.table, self.calculator.schema)
        # A price on a weight needs its sign to be fixed.
        is_priced = self.is_habit(features) & (self.settings.max_habit_share < 1)
        own = associations(features.values, self.labels)
        agreed = np.where((signs * own >= 0) & (own != 0), own, np.nan)
        signs = np.where(is_priced | self.settings.plausible, agreed, signs)
        is_usable = varies(features.values) & self._is_plain(features.table)
        return np.where(is_usable, signs, np.nan)

    def is_habit(self, features: Features) -> NDArray[np.bool_]:
        """Says which terms are about when something was measured."""
        table = features.table
        return table["summary"].isin(HABITS).to_numpy() & ~is_event(table, self.calculator.schema)

    def _admitted(self, features: Features) -> tuple[Features, Floats]:
        signs = self.signs_of(features)
        rows = np.flatnonzero(~np.isnan(signs))
        return features.take(rows), signs[rows]

    def _is_plain(self, terms: pd.DataFrame) -> NDArray[np.bool_]:
        """Plain terms leave out odd habits, and a pressure that is merged with another."""
        if not self.settings.plain_terms:
            return np.ones(len(terms), bool)
        formulas = self.calculator.formulas
        merged = [name for f in formulas.values() if is_merger(f) for name in inputs_of(f)]
        worked_out = [name for name, formula in formulas.items() if not is_merger(formula)]
        is_habit = terms["summary"].isin(HABITS)
        is_odd = ~terms["summary"].isin(PLAIN_HABITS) | terms["variable"].isin(worked_out)
        return (~(terms["variable"].isin(merged) | (is_habit & is_odd))).to_numpy()


def associations(values: Floats, labels: Floats) -> Floats:
    """Returns the sign of each column's own correlation with the outcome."""
    return np.sign((labels - labels.mean()).astype(values.dtype) @ values).astype(float)
