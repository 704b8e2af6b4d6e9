"""The default recipe: terms from a grid, each variable in one concept, then swaps and retuning."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import Ridge

from clinzoo.concepts.calculator import Features
from clinzoo.concepts.cancelling import Cancelling
from clinzoo.concepts.candidates import Candidates
from clinzoo.concepts.grouping import regrouped
from clinzoo.concepts.habits import habit_share, priced
from clinzoo.concepts.objective import Expansion, Objective
from clinzoo.concepts.organs import group_variables
from clinzoo.concepts.selection import Problem, added, greedy, pruned, swapped
from clinzoo.concepts.sparse import Floats, SparseModel, Terms
from clinzoo.concepts.teacher import cases_a_patient, teacher_targets
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.evaluation.calibration import platt_scaling
from clinzoo.settings.terms import LEARNED_GROUPING, ConceptSearchSettings

_MOST_EVIDENT = 12
# The fall in the summed log-loss that puts a term beyond doubt.
_EVIDENT_GAIN = 12.0
# A term must gain this many times what a useless one gains on average. The best of a thousand
# useless candidates seldom does.
_PARSIMONY = 12.0
# About this much of the log-loss that a term gains on the labels comes from having been chosen.
_OPTIMISM = 5.0


class Search:
    """The candidates of one cohort, and what is fitted to them.

    Attributes:
        candidates: The terms to choose among. `steps` adds to them.
        targets: What the model is fitted to.
        names: The concepts' names, if the user has given them.
        free_habit_share: What terms about measuring held before they were limited, if they were.
    """

    def __init__(
        self,
        schema: Schema,
        settings: ConceptSearchSettings,
        train: Cohort,
        balanced: bool,
        seed: int,
    ) -> None:
        """With `balanced`, both classes get the same total weight."""
        self.settings, self.labels, self.balanced = settings, train.label, balanced
        self.candidates = Candidates(schema, settings, train)
        self.calculator, self.constraints = self.candidates.calculator, self.candidates.constraints
        for_teacher = self.candidates.start()
        variables = self.features.table["variable"]
        self.names = [*dict.fromkeys(variables.map(self.constraints.grouping).dropna())]
        self._concept_of = dict.fromkeys(variables, 0)
        self._free: set[str] = set()
        self._habit_price = self.free_habit_share = 0.0
        share = settings.teacher_share
        evident = self._evident() if share else None
        self.targets, self._teacher_loss = teacher_targets(for_teacher, train, share, seed, evident)

    @property
    def features(self) -> Features:
        return self.candidates.features

    def objective(self, features: Features, signs: Floats) -> Objective:
        settings = self.settings
        return Objective(
            features.values,
            self.targets,
            settings.refit_ridge,
            self.balanced,
            settings.max_correlation,
            signs,
            prices=self._habit_price * self.candidates.is_habit(features),
            cancelling=Cancelling(features.values) if settings.plausible else None,
        )

    def keeps_habits_low(self, at: Expansion, features: Features) -> bool:
        """Says whether a model of these features keeps to --max-habit-share."""
        return habit_share(at, self.candidates.is_habit(features)) <= self.settings.max_habit_share

    def problem(self, concepts: int) -> Problem:
        """Gives each variable to a concept. With 0 concepts the model is linear.

        A ridge regression stands in for the dense model, whose weights `by_weight` compares.
        """
        values, table = self.features.values, self.features.table
        logits = logit(np.clip(self.targets, 0.01, 0.99))
        weights = Ridge(len(logits) / 10, solver="lsqr").fit(values, logits).coef_.astype(float)
        if concepts and self.names:
            given = self.constraints.grouping
            self._concept_of = {name: self.names.index(given[name]) for name in table["variable"]}
        elif concepts:
            signals = _signals(self.features, weights)
            is_learned = self.settings.grouping == LEARNED_GROUPING
            systems = {} if is_learned else self.calculator.schema.systems(signals)
            self._concept_of = group_variables(signals, systems, concepts)
            self._free = signals.keys() - systems.keys()
        pool = self._pool()
        count = pool[:, 1].max() + 1
        kernel = np.zeros((len(table), count))
        kernel[*pool.T] = weights[pool[:, 0]]
        return Problem(
            self.objective(self.features, self.candidates.signs),
            self.labels,
            SparseModel.of(kernel, squashed=concepts > 0),
            pool,
            self.settings.most_terms(count if concepts else 0),
            fills_concepts=not self.settings.parsimony,
            parsimony=_PARSIMONY * self.settings.parsimony,
        )

    def steps(self, problem: Problem) -> Iterator[Expansion]:
        """Yields the model after each term is added, replaced or taken out."""

        def grown(at: Expansion) -> Iterable[Expansion]:
            return greedy(replace(problem, pool=self._pool()), at)

        def improved(at: Expansion) -> Iterable[Expansion]:
            return swapped(at, self._pool())

        def retuned(at: Expansion) -> Iterable[Expansion]:
            return improved(self._widened(at))

        def trimmed(at: Expansion) -> Iterable[Expansion]:
            return pruned(at, problem.parsimony)

        def cleaned(at: Expansion) -> Iterable[Expansion]:
            return pruned(at, 0)

        rounds = self.settings.swap_rounds
        stages: list[Callable[[Expansion], Iterable[Expansion]]] = [grown]
        stages += [improved] * min(rounds, 1) + [trimmed, self._regrouped, self._simplified]
        stages += [self._limited, cleaned, grown]
        stages += [self._limited, retuned, trimmed, grown] * max(rounds - 1, 0)
        stages += [trimmed, self._limited, cleaned]
        at = problem.keeping(problem.pool[:0])
        for stage in stages:
            for at in stage(self._updated(at)):  # noqa: B020
                yield at

    def calibration(self, logits: Floats) -> tuple[float, float]:
        """Returns the slope and intercept that undo the class weights and the ridge's shrinking.

        They aim at the targets: on the labels that chose the terms, the model looks too sure.
        """
        return platt_scaling(self.targets, logits)

    def _evident(self) -> Floats:
        """Returns the values of the few terms that the labels alone put beyond doubt.

        The teacher reads these too. Without them it would blur a sharp window or threshold, and
        the model that is distilled from it would do the same.
        """
        signs = self.candidates.signs
        objective = Objective(
            self.features.values, self.labels, self.settings.refit_ridge, signs=signs
        )
        at = objective.refit(SparseModel.of(np.zeros((len(signs), 1)), squashed=False))
        while len(at.terms) < _MOST_EVIDENT:
            larger = added(at, self._pool(), _EVIDENT_GAIN)
            if larger is None:
                break
            # Retune each term before adding the next. Otherwise the next term is chosen only to
            # correct this one's window.
            at = self._retuned(self._retuned(larger))
        return self.features.values[:, at.terms[:, 0]]

    def _retuned(self, at: Expansion) -> Expansion:
        """Returns the model after all swaps for terms of the variables that it already has."""
        at = self._widened(at)
        variables, pool = self.features.table["variable"], self._pool()
        is_own = variables.isin(variables.iloc[at.terms[:, 0]]).to_numpy()
        for better in swapped(at, pool[is_own[pool[:, 0]]]):
            at = better
        return at

    def _simplified(self, at: Expansion) -> Iterator[Expansion]:
        """Yields the terms that the labels alone support, if those predict as well as the teacher.

        The teacher then has only its own noise left to teach, and the labels take its place.
        """
        if not self.settings.parsimony or np.isinf(self._teacher_loss):
            return
        core = replace(at.objective, targets=self.labels, balanced=False).refit(at.model)
        for smaller in pruned(core, _PARSIMONY):
            core = smaller
        optimism = _OPTIMISM * cases_a_patient(self.labels, self.calculator.train.patients)
        if core.parts["cross_entropy"] + optimism * len(core.terms) < self._teacher_loss:
            self.targets = self.labels
            simpler = replace(at.objective, targets=self.labels).refit(core.model)
            yield simpler
            yield from self._regrouped(simpler)

    def _limited(self, at: Expansion) -> Iterator[Expansion]:
        """Yields the model whose terms about measuring hold no more than their share."""
        if not self._habit_price and self.keeps_habits_low(at, self.features):
            return
        is_habit = self.candidates.is_habit(self.features)
        self.free_habit_share = max(self.free_habit_share, habit_share(at, is_habit))
        self._habit_price, within = priced(at, is_habit, self.settings.max_habit_share)
        yield within

    def _regrouped(self, at: Expansion) -> Iterator[Expansion]:
        """Yields the model with its variables of no given concept where the labels put them."""
        rows = at.terms[:, 0]
        signals = _signals(self.features.take(rows), at.model.kernel[*at.terms.T])
        is_free = np.array([name in self._free for name in signals])
        if not is_free.any():
            return
        start = np.array([self._concept_of[name] for name in signals])
        columns, limit = np.transpose([*signals.values()]), self.settings.max_correlation
        found = regrouped(columns, self.labels, start, is_free, at.model.concepts, limit)
        if (found != start).any():
            self._concept_of |= dict(zip(signals, found.tolist(), strict=True))
            kernel = np.zeros_like(at.model.kernel)
            kernel[*self._pool()[rows].T] = at.model.kernel[*at.terms.T]
            yield at.objective.refit(SparseModel.of(kernel, squashed=True))

    def _widened(self, at: Expansion) -> Expansion:
        """Adds the neighbours of a model's terms to the candidates."""
        self.candidates.widen(at.terms[:, 0])
        return self._updated(at)

    def _updated(self, at: Expansion) -> Expansion:
        """Returns the same model on the candidates as they are now."""
        values, signs = self.features.values, self.candidates.signs
        if len(at.model.kernel) == len(signs):
            return at
        objective = replace(at.objective, features=values, signs=signs)
        if at.objective.prices is not None:  # The search for evident terms has no such rules.
            objective = self.objective(self.features, signs)
        return Expansion(objective, at.model.padded(len(signs)), at.terms)

    def _pool(self) -> Terms:
        concepts = self.features.table["variable"].map(self._concept_of).to_numpy(np.intp)
        return np.column_stack([np.arange(len(concepts)), concepts])


def _signals(features: Features, weights: Floats) -> dict[str, Floats]:
    """Returns by variable the weighted sum of its terms, with a mean of 0."""
    own = pd.Series(range(len(weights))).groupby(features.table["variable"].to_numpy(), sort=False)
    sums = {str(name): features.values[:, rows] @ weights[rows] for name, rows in own}
    return {name: total - total.mean() for name, total in sums.items()}
