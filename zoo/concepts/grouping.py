"""Letting the data decide which variables share a concept.

A concept is a sigmoid, so it saturates: two abnormal variables of one concept add less to the
logit than they would in two. The likelihood of the labels sees that.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clinzoo.concepts.objective import Expansion, Objective
from clinzoo.concepts.sparse import Floats, SparseModel

# A variable moves only if the summed log-loss falls by this much. A smaller gain is noise.
_LEAST_GAIN = 1.0
_SWEEPS = 6
_RIDGE = 1.0
# A concept's sum starts with about this standard deviation.
_FIRST_SPREAD = 1.5


def regrouped(
    signals: Floats,
    labels: Floats,
    start: NDArray[np.intp],
    is_free: NDArray[np.bool_],
    concepts: int,
    max_correlation: float,
) -> NDArray[np.intp]:
    """Moves one variable at a time to another concept, for as long as the likelihood rises.

    Args:
        signals: `[cases, variables]`, what each variable's terms add to its concept.
        labels: The cases' labels. A teacher's risks would blur what saturates.
        start: Each variable's concept now.
        is_free: Which variables may move.
        concepts: How many concepts there are.
        max_correlation: The correlation of two concepts above which it is penalised.

    Returns:
        Each variable's concept.
    """
    spreads = signals.std(axis=0) + 1e-9
    scores = np.asfortranarray((signals - signals.mean(axis=0)) / spreads, np.float32)
    signs = np.ones(len(start))
    objective = Objective(scores, labels, _RIDGE, max_correlation=max_correlation, signs=signs)
    kernel = np.eye(concepts)[start] * spreads[:, None]
    kernel *= _FIRST_SPREAD / np.maximum(np.linalg.norm(kernel, axis=0), 1e-9)
    at = objective.refit(SparseModel.of(kernel, squashed=True))
    strongest = [variable for variable in np.argsort(-spreads) if is_free[variable]]
    for _ in range(_SWEEPS):
        before = at
        for variable in strongest:
            best = min(_moves(at, variable), key=lambda moved: moved.loss, default=at)
            at = best if best.loss < at.loss - _LEAST_GAIN else at
        if at is before:
            break
    return at.model.kernel.argmax(axis=1)


def _moves(at: Expansion, variable: int) -> Iterator[Expansion]:
    """Yields the refitted model with the variable in each other concept."""
    row = at.model.kernel[variable]
    for shift in range(1, len(row)):
        kernel = at.model.kernel.copy()
        kernel[variable] = np.roll(row, shift)
        yield at.objective.refit(replace(at.model, kernel=kernel))
