"""Choosing a card's lines and steps, and then whole points for them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinzoo.concepts.objective import Expansion, Objective
from clinzoo.concepts.selection import LEAST_GAIN, added, pruned, swapped
from clinzoo.concepts.sparse import Floats, SparseModel, Terms

# Three steps make four bands.
_MOST_STEPS = 3
# A line is judged by its best step at first, so several are tried in full.
_LINES_TRIED = 4
_SWEEPS = 2
# A step must gain this many times what a useless one gains by chance.
_PARSIMONY = 6.0

Lines = NDArray[np.intp]


@dataclass(frozen=True)
class CardSearch:
    """A search among steps, each of which is a feature of 0 or 1.

    Attributes:
        objective: What is minimised.
        line_of: The number of each step's line.
    """

    objective: Objective
    line_of: Lines

    def models(self, lines: int) -> Iterator[Expansion]:
        """Yields the model after each line is added, and then after each is replaced."""
        empty = SparseModel.of(np.zeros((len(self.line_of), 1)), squashed=False)
        at = self.objective.refit(empty)
        while len(self._lines(at)) < lines and (larger := self._with_a_line(at)):
            at = larger
            yield at
        for _ in range(_SWEEPS):
            before = at
            for line in self._lines(at):
                others = at.terms[self.line_of[at.terms[:, 0]] != line]
                other = self._with_a_line(self.objective.refit(at.model.only(others)))
                if other and other.loss < at.loss - LEAST_GAIN:
                    at = other
                    yield at
            if at is before:
                break
        yield from pruned(at, 0)

    def _lines(self, at: Expansion) -> Lines:
        return np.unique(self.line_of[at.terms[:, 0]])

    def _pool(self, is_open: NDArray[np.bool_]) -> Terms:
        return np.argwhere(is_open[:, None])

    def _with_a_line(self, at: Expansion) -> Expansion | None:
        """Returns the model with the best further line, if any gains enough."""
        pool = self._pool(~np.isin(self.line_of, self._lines(at)))
        if not len(pool):
            return None
        gains, _ = at.additions(pool)
        ranked = list(dict.fromkeys(self.line_of[pool[np.argsort(-gains), 0]].tolist()))
        tried = [self._with_steps(at, line) for line in ranked[:_LINES_TRIED]]
        best = min(tried, key=lambda model: model.loss)
        return None if best is at else best

    def _with_steps(self, at: Expansion, line: int) -> Expansion:
        """Adds a line's best steps, and then moves them to their best edges."""
        start, pool = at, self._pool(self.line_of == line)
        for _ in range(_MOST_STEPS):
            # A card has at least one step.
            least_gain = _PARSIMONY * at.chance_gain if len(at.terms) else 0
            at = added(at, pool, least_gain) or at
        if at is not start:
            for better in swapped(at, pool, among=pool):
                at = better
        return at


def whole_points(at: Expansion, line_of: Lines, most: int) -> NDArray[np.int_]:
    """Returns whole points for the model's steps, which add up to at most `most` in each line.

    Of several scales, each rounded and then improved by single points, it takes the one that
    loses least by the loss's second-order expansion.
    """
    count = len(at.terms)
    weights = at.vector[:count]
    # This is the curvature once the intercept has followed.
    curvature = np.linalg.inv(np.linalg.inv(at.hessian)[:count, :count])
    lines = np.unique(line_of[at.terms[:, 0]], return_inverse=True)[1]

    def kept(points: Floats) -> float:
        """How much of the fit these points keep, with the best slope."""
        is_allowed = (points * weights >= 0).all() and np.bincount(lines, abs(points)).max() <= most
        if not (is_allowed and points.any()):
            return -np.inf
        return float((points @ curvature @ weights) ** 2 / (points @ curvature @ points))

    def improved(points: Floats) -> Floats:
        moves = np.vstack([np.eye(count), -np.eye(count)])
        while kept(best := max(points + moves, key=kept)) > kept(points):
            points = best
        return points

    per_point = np.bincount(lines, abs(weights)).max() / np.arange(0.5, most + 0.1, 0.25)
    starts = (np.round(weights / size) for size in per_point)
    return max(map(improved, starts), key=kept).astype(int)
