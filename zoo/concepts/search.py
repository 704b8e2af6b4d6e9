"""The default recipe: terms from a grid, each variable in one concept, then swaps and retuning."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import Ridge

from clinzoo.concepts.calculator import Calculator, Features
from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.grid import neighbours, starting_grid
from clinzoo.concepts.objective import Expansion, Objective
from clinzoo.concepts.organs import group_variables
from clinzoo.concepts.selection import Problem, added, greedy, swapped, varies
from clinzoo.concepts.sparse import Floats, Readout, TermModel, Terms
from clinzoo.concepts.teacher import teacher_targets
from clinzoo.concepts.vocabulary import GRADUAL, KEYS, SHARP
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.schema import Schema
from clinzoo.evaluation.calibration import platt_scaling
from clinzoo.settings import Settings

_MOST_EVIDENT = 12
# The fall in the summed log-loss that puts a term beyond doubt.
_EVIDENT_GAIN = 12.0


class Search:
    """The candidates of one cohort, and what is fitted to them.

    Attributes:
        features: The candidates. `steps` adds to them.
        targets: What the model is fitted to.
    """

    def __init__(self, schema: Schema, settings: Settings, train: Cohort) -> None:
        self.settings, self.labels = settings, train.label
        self.constraints = Constraints.of(settings, schema)
        self.calculator = Calculator(schema, train, bool(settings.log_scales))
        grid = starting_grid(self.calculator, GRADUAL if settings.gradual_thresholds else SHARP)
        self.features = self.calculator.features(grid[self.constraints.allows(grid)])
        if not varies(self.features.values).any():
            raise InputError(f"The cases of {train.origin.source} are all alike. Check its values.")
        self.targets = train.label
        if settings.teacher_share:
            start = self.features
            self.targets = teacher_targets(start, train, settings, self._evident())
            self.features = start

    def _evident(self) -> Floats:
        """The values of the few terms that the labels alone put beyond doubt, retuned to them.

        A teacher without them would blur a sharp window or threshold, and its pupil likewise.
        """
        problem = self.problem(0)
        at = replace(problem.objective, balanced=False).refit(problem.dense.only(problem.pool[:0]))
        while len(at.terms) < _MOST_EVIDENT and (larger := added(at, self._pool(), _EVIDENT_GAIN)):
            # At once, or the next term would be one that makes up for this one's window.
            at = larger
            for _ in range(2):
                at = self._widened(at)
                own = self.features.table["variable"].iloc[at.terms[:, 0]]
                pool = self._pool()
                *_, at = (
                    at,
                    *swapped(at, pool[self.features.table["variable"].isin(own)[pool[:, 0]]]),
                )
        return self.features.values[:, at.terms[:, 0]]

    def objective(self, features: Features) -> Objective:
        settings = self.settings
        return Objective(
            features.values,
            self.targets,
            settings.refit_ridge,
            settings.class_weights,
            settings.max_correlation,
            self.constraints.signs_of(features.table),
        )

    def problem(self, concepts: int) -> Problem:
        """Gives each variable to a concept. With 0 concepts the model is linear.

        A ridge regression stands in for the dense model, whose weights `by_weight` compares.
        """
        values, table = self.features.values, self.features.table
        logits = logit(np.clip(self.targets, 0.01, 0.99))
        weights = Ridge(len(logits) / 10, solver="lsqr").fit(values, logits).coef_.astype(float)
        usable = np.flatnonzero(varies(values))
        self.names = [
            *dict.fromkeys(table["variable"][usable].map(self.constraints.grouping).dropna())
        ]
        if not concepts:
            self._concept_of = dict.fromkeys(table["variable"], 0)
        elif self.names:
            given = self.constraints.grouping
            self._concept_of = {v: self.names.index(given[v]) for v in table["variable"][usable]}
        else:
            own = pd.Series(usable).groupby(table["variable"][usable].to_numpy(), sort=False)
            signals = {str(name): _signal(values[:, at], weights[at]) for name, at in own}
            self._concept_of = group_variables(signals, concepts)
        pool = self._pool()
        count = pool[:, 1].max() + 1
        kernel = np.zeros((len(table), count))
        kernel[*pool.T] = weights[pool[:, 0]]
        dense = TermModel.of(kernel, squashed=concepts > 0)
        terms = self.settings.terms or (10 * count if concepts else 40)
        return Problem(self.objective(self.features), self.labels, dense, pool, terms)

    def steps(self, problem: Problem) -> Iterator[Expansion]:
        """Yields the model after each term is added, and then after each is replaced."""
        for at in greedy(problem):
            yield at
        for retuned in range(self.settings.swap_rounds):
            start = self._widened(at) if retuned else at
            for at in swapped(start, self._pool()):
                yield at

    def _widened(self, at: Expansion) -> Expansion:
        """Adds the neighbours of a model's terms to the candidates."""
        near = neighbours(self.features.table.iloc[at.terms[:, 0]], self.calculator)
        listed = pd.concat([self.features.table[KEYS], near])
        if len(new := near[~listed.duplicated().to_numpy()[len(listed) - len(near) :]]):
            self.features += self.calculator.features(new)
        signs = self.constraints.signs_of(self.features.table)
        objective = replace(at.objective, features=self.features.values, signs=signs)
        return Expansion(objective, at.model.padded(len(signs)), at.terms)

    def calibrated(self, model: TermModel, features: Features) -> TermModel:
        """Undoes the class weights and the ridge's shrinking.

        It aims at the targets: on the labels that chose the terms, the model looks too sure.
        """
        slope, intercept = platt_scaling(self.targets, model.logits(features.values))
        weights, bias = model.readout
        if not model.squashed:
            return TermModel.linear(Readout(slope * model.kernel[:, 0], slope * bias + intercept))
        return replace(model, readout=Readout(slope * weights, slope * bias + intercept))

    def _pool(self) -> Terms:
        concepts = self.features.table["variable"].map(self._concept_of).to_numpy(float)
        usable = np.flatnonzero(varies(self.features.values) & ~np.isnan(concepts))
        return np.column_stack([usable, concepts[usable].astype(np.intp)])


def _signal(values: Floats, weights: Floats) -> Floats:
    signal = values @ weights
    return signal - signal.mean()
