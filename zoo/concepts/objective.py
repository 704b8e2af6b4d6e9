"""What a sparse model minimises: refitting its weights, and the worth of a term that it lacks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

from clinzoo.concepts.cancelling import Cancelling
from clinzoo.concepts.sparse import CONCEPT_WEIGHT, Floats, Readout, SparseModel, Terms

# A prior on each concept's weight. It keeps the sigmoid in its middle range, where a weight and
# the size of the terms would otherwise trade freely.
_CONCEPT_PRECISION = 0.3
_LEAST_CONCEPT_WEIGHT = 0.1
# A concept varies about a fifth as much as a term does. So its weight may move five times as far
# from a prior model's, for the same change in the risk.
_CONCEPT_TO_TERM = 1 / 25
_CORRELATION_PENALTY = 2.0
_NEWTON_STEPS = 30
# A refit ends once a step lowers the mean loss by less than this.
_SETTLED = 1e-5
# A sign's bound is just off 0, because a weight of 0 would take the term out of the model.
LEAST_WEIGHT = 1e-6
# The share of a candidate's variance that the model's own terms must leave unexplained.
LEAST_NEW = 0.05


@dataclass(frozen=True)
class Objective:
    """Summed log-loss + ridge / 2 · Σ weight² + cases · Σ (excess correlation of two concepts)².

    Attributes:
        features: `[cases, features]`.
        targets: Labels, or risks from 0 to 1.
        ridge: The penalty on the terms' weights.
        balanced: Whether both classes get the same total weight.
        max_correlation: The correlation of two concepts' activations above which it is penalised.
        signs: For each feature, 1 or -1 if its weight may not be of the other sign, else 0.
        prior: A model towards whose weights the ridge pulls, in place of 0.
        steadies_concepts: Whether the concepts' weights have a prior and a floor.
        prices: For each feature that has a sign, an L1 penalty on its weight.
        cancelling: If given, no term may enter a model in which it would cancel another.
    """

    features: Floats
    targets: Floats
    ridge: float
    balanced: bool = False
    max_correlation: float = 1.0
    signs: Floats | None = None
    prior: SparseModel | None = None
    steadies_concepts: bool = True
    prices: Floats | None = None
    cancelling: Cancelling | None = None

    @cached_property
    def masses(self) -> tuple[Floats, Floats]:
        """How much each case counts as a positive, and in all."""
        rate = float(self.targets.mean()) if self.balanced else 0.5
        positive = self.targets.astype(float) / (2 * rate)
        return positive, positive + (1 - self.targets) / (2 - 2 * rate)

    def signs_of(self, terms: Terms) -> Floats:
        return np.zeros(len(terms)) if self.signs is None else self.signs[terms[:, 0]]

    def price_slopes(self, terms: Terms) -> Floats:
        """Returns the L1 penalty's gradient, which is constant as each weight keeps its sign."""
        return self.signs_of(terms) * (0 if self.prices is None else self.prices[terms[:, 0]])

    def pulls(self, model: SparseModel, terms: Terms) -> tuple[Floats, Floats]:
        """Returns the value that the ridge pulls each parameter to, and how hard."""
        counts = [len(terms), model.concepts, model.concepts, 1]
        ridge = self.ridge + 1e-6
        if self.prior:
            precisions = [ridge, ridge, ridge * _CONCEPT_TO_TERM, 1e-6]
            return _parameters(self.prior, terms), np.repeat(precisions, counts)
        precisions = [ridge, 1, _CONCEPT_PRECISION if self.steadies_concepts else 1e-3, 1e-6]
        usual = CONCEPT_WEIGHT if model.squashed and self.steadies_concepts else 0
        return np.repeat([0, 0, usual, 0], counts), np.repeat(precisions, counts)

    def refit(
        self, model: SparseModel, held: Terms | None = None, head_only: bool = False
    ) -> "Expansion":
        """Minimises by Gauss-Newton steps. The `held` terms keep their weights."""
        at = Expansion(self, model, np.argwhere(model.kernel))
        low, high = at.bounds(held, head_only)
        if ((at.vector < low) | (at.vector > high)).any():
            at = at.moved(np.clip(at.vector, low, high) - at.vector)
        free = low < high
        for _ in range(_NEWTON_STEPS):
            root = cholesky(at.hessian[np.ix_(free, free)])
            goal = solve_triangular(root, at.descent[free], trans="T")
            room = (low - at.vector)[free], (high - at.vector)[free]
            step = np.zeros(len(free))
            step[free] = lsq_linear(root, goal, room, "bvls").x
            tries = (at.moved(step / 2**halvings) for halvings in range(8))
            better = next((other for other in tries if other.loss < at.loss), at)
            gain, at = at.loss - better.loss, better
            if gain < _SETTLED * max(len(at.logits), 1000):
                break
        return at


class Expansion:
    """The objective near one model, as a least-squares problem.

    Its rows are the cases, then the pairs of concepts that correlate too much. Its parameters are
    the terms' weights, the concepts' biases, the concepts' weights and the intercept.

    Attributes:
        parts: The parts of the loss, by name.
    """

    def __init__(self, objective: Objective, model: SparseModel, terms: Terms) -> None:
        self.objective, self.model, self.terms = objective, model, terms
        weights, intercept = model.readout
        self.vector = _parameters(model, terms)
        self._cuts = np.cumsum([len(terms), model.concepts, model.concepts])
        center, self._precision = objective.pulls(model, terms)
        self._offset = self.vector - center
        self._price_slopes = np.pad(objective.price_slopes(terms), (0, 2 * model.concepts + 1))
        self._activations = model.activations(objective.features)
        self.logits = self._activations @ weights + intercept

        centered = self._activations - self._activations.mean(axis=0)
        self._norms = np.linalg.norm(centered, axis=0) + 1e-9
        self._units = centered / self._norms
        self.correlations = np.triu(self._units.T @ self._units, 1)
        self._pairs = np.argwhere(np.abs(self.correlations) > objective.max_correlation)
        self._strength = np.sqrt(_CORRELATION_PENALTY * len(self.logits))
        excess = np.abs(self.correlations[*self._pairs.T]) - objective.max_correlation
        self._excess = self._strength * excess

        positive, total = objective.masses
        self.parts = {
            "cross_entropy": total @ np.logaddexp(0, self.logits) - positive @ self.logits,
            "ridge": self._precision @ self._offset**2 / 2,
            "habits": self._price_slopes @ self.vector,
            "correlation": self._excess @ self._excess / 2,
        }
        self.loss = float(sum(self.parts.values()))

    def moved(self, step: Floats) -> "Expansion":
        weights, bias, readout, (intercept,) = np.split(self.vector + step, self._cuts)
        kernel = np.zeros_like(self.model.kernel)
        kernel[*self.terms.T] = weights
        model = replace(self.model, kernel=kernel, bias=bias, readout=Readout(readout, intercept))
        return Expansion(self.objective, model, self.terms)

    def bounds(self, held: Terms | None, head_only: bool) -> tuple[Floats, Floats]:
        """Returns each parameter's least and greatest value."""
        low, high = np.full((2, len(self.vector)), [[-np.inf], [np.inf]])
        terms, biases, weights, _ = np.split(np.arange(len(self.vector)), self._cuts)
        signs = self.objective.signs_of(self.terms)
        low[terms[signs > 0]], high[terms[signs < 0]] = LEAST_WEIGHT, -LEAST_WEIGHT
        if self.objective.steadies_concepts:
            low[weights] = _LEAST_CONCEPT_WEIGHT
        fixed = [] if held is None else [*terms[(self.terms[:, None] == held).all(-1).any(-1)]]
        if not self.model.squashed:
            fixed += [*biases, *weights]
        elif head_only:
            fixed += [*terms, *biases]
        elif self.objective.prices is not None and self.objective.prices.any():
            # Otherwise a concept's weight or its saturation would be a way round the prices.
            fixed += [*biases, *weights]
        low[fixed] = high[fixed] = self.vector[fixed]
        return low, high

    @cached_property
    def hessian(self) -> Floats:
        return self._jacobian.T @ self._jacobian + np.diag(self._precision)

    @cached_property
    def descent(self) -> Floats:
        """Minus the gradient."""
        return (
            self._residuals @ self._jacobian - self._precision * self._offset - self._price_slopes
        )

    def additions(self, pool: Terms) -> tuple[Floats, Floats]:
        """Returns the fall in the loss that adding each term promises, and its weight.

        This is the score test: gradient² / curvature, less the curvature that the model's own
        parameters explain. So a near copy of one of its terms promises little.
        """
        gradient, curvature, squares, _ = self._tested(pool)
        return self._promise(pool, gradient, curvature, squares)

    def swaps(self, pool: Terms) -> tuple[Floats, Floats]:
        """Returns the same for putting each term in the place of each own one, `[own, pool]`."""
        gradient, curvature, squares, loadings = self._tested(pool)
        own = len(self.terms)
        weights, variances = self.vector[:own, None], np.diag(self._inverse)[:own, None]
        gains, new = self._promise(
            pool,
            gradient + loadings[:own] * weights / variances,
            curvature + loadings[:own] ** 2 / variances,
            squares,
        )
        return gains - self.removals()[:, None], new

    def removals(self) -> Floats:
        """Returns the rise in the loss that taking out each term is expected to cost."""
        own = len(self.terms)
        return self.vector[:own] ** 2 / (2 * np.diag(self._inverse)[:own])

    @property
    def chance_gain(self) -> float:
        """The fall in the loss that a useless term gives on average, by the residuals' size."""
        errors = self._residuals[: len(self.logits)] * self._spread
        return float(errors @ errors / (2 * self._spread @ self._spread))

    def _promise(
        self, pool: Terms, gradient: Floats, curvature: Floats, squares: Floats
    ) -> tuple[Floats, Floats]:
        barred = (gradient * self.objective.signs_of(pool) < 0) | (self.model.kernel[*pool.T] != 0)
        # Under a ridge, two copies of a term cost less than one. They tell a reader nothing.
        is_new = curvature - self.objective.ridge > LEAST_NEW * squares
        gains = is_new * gradient**2 / (2 * curvature)
        if self.objective.cancelling:
            barred |= self.objective.cancelling.bars(self.model, pool, gradient / curvature)
        return np.where(barred, -np.inf, gains), gradient / curvature

    def _tested(self, pool: Terms) -> tuple[Floats, Floats, Floats, Floats]:
        known = np.column_stack([self._jacobian, self._residuals]).astype(np.float32)
        products, squares = np.zeros((known.shape[1], len(pool))), np.zeros(len(pool))
        # In blocks, so that no second copy of the features is made.
        for block in np.array_split(np.arange(len(pool)), 1 + len(pool) // 128):
            effects = self._effects(self.objective.features[:, pool[block, 0]], pool[block, 1])
            products[:, block] = known.T @ effects
            squares[block] = np.einsum("ij,ij->j", effects, effects)
        shared, gradient = products[:-1], products[-1] - self.objective.price_slopes(pool)
        loadings = self._inverse @ shared
        curvature = np.maximum(squares - np.sum(shared * loadings, axis=0), 1e-3)
        return gradient, curvature + self.objective.ridge, squares, loadings

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.inv(self.hessian)

    @cached_property
    def _spread(self) -> Floats:
        risk = expit(self.logits)
        return np.sqrt(self.objective.masses[1] * risk * (1 - risk) + 1e-9)

    @cached_property
    def _residuals(self) -> Floats:
        positive, total = self.objective.masses
        errors = (positive - total * expit(self.logits)) / self._spread
        return np.concatenate([errors, -self._excess])

    @cached_property
    def _jacobian(self) -> Floats:
        concepts = np.arange(self.model.concepts)
        terms = self._effects(self.objective.features[:, self.terms[:, 0]], self.terms[:, 1])
        squashed = self.model.squashed  # A linear model has no concepts' biases and weights to fit.
        biases = self._effects(np.full(self._activations.shape, float(squashed)), concepts)
        head = np.column_stack([self._activations * squashed, np.ones(len(self.logits))])
        head = np.pad(head * self._spread[:, None], ((0, len(self._pairs)), (0, 0)))
        return np.column_stack([terms, biases, head])

    @cached_property
    def _slopes(self) -> Floats:
        activations = self._activations
        return activations * (1 - activations) if self.model.squashed else np.ones_like(activations)

    @cached_property
    def _by_sum(self) -> Floats:
        by_sum = self._slopes * self.model.readout.weights * self._spread[:, None]
        return np.asfortranarray(by_sum, np.float32)

    def _effects(self, columns: Floats, concepts: Terms) -> Floats:
        """How each row moves with the weight of each column in its concept."""
        cases = len(columns)
        effects = np.zeros((cases + len(self._pairs), len(concepts)), np.float32, order="F")
        np.multiply(columns, self._by_sum[:, concepts], out=effects[:cases], casting="same_kind")
        for row, pair in enumerate(self._pairs, cases):
            correlation = self.correlations[*pair]
            for own, other in (pair, pair[::-1]):
                apart = self._units[:, other] - correlation * self._units[:, own]
                factor = self._strength * np.sign(correlation) / self._norms[own]
                by_sum = (factor * apart * self._slopes[:, own]).astype(np.float32)
                effects[row, concepts == own] = by_sum @ columns[:, concepts == own]
        return effects


def _parameters(model: SparseModel, terms: Terms) -> Floats:
    weights, intercept = model.readout
    return np.concatenate([model.kernel[*terms.T], model.bias, weights, [intercept]])
