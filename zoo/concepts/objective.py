"""What a sparse model minimises: refitting its weights, and the worth of a term that it lacks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

from clinzoo.concepts.sparse import CONCEPT_WEIGHT, Floats, Readout, TermModel, Terms

# A prior on each concept's weight. It keeps the sigmoid in its middle range, where a weight and
# the size of the terms would otherwise trade freely.
_CONCEPT_PRECISION = 0.3
_LEAST_CONCEPT_WEIGHT = 0.1
_CORRELATION_PENALTY = 2.0
_NEWTON_STEPS = 30
# The share of a candidate's variance that the model's own terms must leave unexplained.
_LEAST_NEW = 0.05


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
    """

    features: Floats
    targets: Floats
    ridge: float
    balanced: bool = False
    max_correlation: float = 1.0
    signs: Floats | None = None

    @cached_property
    def masses(self) -> tuple[Floats, Floats]:
        """How much each case counts as a positive, and in all."""
        rate = float(self.targets.mean()) if self.balanced else 0.5
        positive = self.targets.astype(float) / (2 * rate)
        return positive, positive + (1 - self.targets) / (2 - 2 * rate)

    def signs_of(self, terms: Terms) -> Floats:
        return np.zeros(len(terms)) if self.signs is None else self.signs[terms[:, 0]]

    def refit(
        self, model: TermModel, held: Terms | None = None, head_only: bool = False
    ) -> "Expansion":
        """Minimises by Gauss-Newton steps. The `held` terms keep their weights."""
        at = Expansion(self, model, np.argwhere(model.kernel))
        low, high = at.bounds(held, head_only)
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
            if gain < 1e-2:
                break
        return at


class Expansion:
    """The objective near one model, as a least-squares problem.

    Its rows are the cases, then the pairs of concepts that correlate too much. Its parameters are
    the terms' weights, the concepts' biases, the concepts' weights and the intercept.

    Attributes:
        parts: The parts of the loss, by name.
    """

    def __init__(self, objective: Objective, model: TermModel, terms: Terms) -> None:
        self.objective, self.model, self.terms = objective, model, terms
        counts = [len(terms), model.concepts, model.concepts, 1]
        weights, intercept = model.readout
        self.vector = np.concatenate([model.kernel[*terms.T], model.bias, weights, [intercept]])
        self._cuts = np.cumsum(counts[:-1])
        self._precision = np.repeat([objective.ridge + 1e-6, 1, _CONCEPT_PRECISION, 1e-6], counts)
        self._offset = self.vector - np.repeat([0, 0, CONCEPT_WEIGHT * model.squashed, 0], counts)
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
        # Not 0, which would take the term out of the model.
        low[terms[signs > 0]], high[terms[signs < 0]] = 1e-6, -1e-6
        low[weights] = _LEAST_CONCEPT_WEIGHT
        fixed = [] if held is None else [*terms[(self.terms[:, None] == held).all(-1).any(-1)]]
        if not self.model.squashed:
            fixed += [*biases, *weights]
        elif head_only:
            fixed += [*terms, *biases]
        low[fixed] = high[fixed] = self.vector[fixed]
        return low, high

    @cached_property
    def hessian(self) -> Floats:
        return self._jacobian.T @ self._jacobian + np.diag(self._precision)

    @cached_property
    def descent(self) -> Floats:
        """Minus the gradient."""
        return self._residuals @ self._jacobian - self._precision * self._offset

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
        return gains - weights**2 / (2 * variances), new

    def _promise(
        self, pool: Terms, gradient: Floats, curvature: Floats, squares: Floats
    ) -> tuple[Floats, Floats]:
        barred = (gradient * self.objective.signs_of(pool) < 0) | (self.model.kernel[*pool.T] != 0)
        # Under a ridge, two copies of a term cost less than one. They tell a reader nothing.
        is_new = curvature - self.objective.ridge > _LEAST_NEW * squares
        gains = is_new * gradient**2 / (2 * curvature)
        return np.where(barred, -np.inf, gains), gradient / curvature

    def _tested(self, pool: Terms) -> tuple[Floats, Floats, Floats, Floats]:
        known = np.column_stack([self._jacobian, self._residuals]).astype(np.float32)
        products, squares = np.zeros((known.shape[1], len(pool))), np.zeros(len(pool))
        # In blocks, so that no second copy of the features is made.
        for block in np.array_split(np.arange(len(pool)), 1 + len(pool) // 128):
            effects = self._effects(self.objective.features[:, pool[block, 0]], pool[block, 1])
            products[:, block] = known.T @ effects
            squares[block] = np.einsum("ij,ij->j", effects, effects)
        shared, gradient = products[:-1], products[-1]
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
        squashed = self.model.squashed  # or the biases and the weights are no parameters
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
