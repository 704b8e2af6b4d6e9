"""Choosing the few (feature, concept) terms that the final model keeps.

Each method yields the refitted models of 1, 2, 3, ... terms, from the training data alone.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.objective import LEAST_WEIGHT, Expansion, Objective
from clinzoo.concepts.sparse import Floats, SparseModel, Terms
from clinzoo.evaluation.metrics import auroc
from clinzoo.runtime.errors import InputError

_MASS = 0.9
_BLOCK_CELLS = 4_000_000
# A swap must lower the summed log-loss by this much. A smaller gain is noise.
LEAST_GAIN = 0.1
_SWAP_TRIES = 3
# A term stays with a little less than it needs to enter, or it would go out and come in again.
_KEPT_SHARE = 0.9


@dataclass(frozen=True)
class Problem:
    """What to select from, and on.

    Attributes:
        objective: What a refit minimises.
        labels: The training cases' labels.
        dense: A model with every term, in which each concept raises the risk.
        pool: The candidates.
        terms: The most terms to keep.
        head_only: Whether the terms keep their dense weights, as in the paper.
        fills_concepts: Whether the last places go to concepts that have no term yet.
        parsimony: How many times what a useless term gains by chance a term must gain.
    """

    objective: Objective
    labels: Floats
    dense: SparseModel
    pool: Terms
    terms: int
    head_only: bool = False
    fills_concepts: bool = True
    parsimony: float = 0.0

    def keeping(self, terms: Terms) -> Expansion:
        """Returns the dense model with these terms alone, refitted."""
        return self.objective.refit(self.dense.only(terms), head_only=self.head_only)


def varies(features: Floats) -> NDArray[np.bool_]:
    """Says which features are not constant."""
    return np.ptp(features, axis=0) > 1e-4


def heaviest(dense: SparseModel, usable: NDArray[np.bool_], terms: int) -> Terms:
    """Returns each concept's largest weights on usable features, up to 90 % of their mass.

    Where that leaves fewer than `terms`, a concept offers its next largest too.
    """
    sizes = np.abs(dense.kernel) * usable[:, None]
    found = []
    for concept, column in enumerate(sizes.T):
        order = np.argsort(-column, kind="stable")[: np.count_nonzero(column)]
        count = np.searchsorted(np.cumsum(column[order]), _MASS * column.sum()) + 1
        found += [(f, concept) for f in order[: max(count, -(-terms // sizes.shape[1]))]]
    return np.array(found, np.intp).reshape(-1, 2)


def greedy(problem: Problem, start: Expansion | None = None) -> Iterator[Expansion]:
    """Adds the candidate that promises the largest fall in the loss, refits, and repeats."""
    pool, at = problem.pool, start or problem.keeping(problem.pool[:0])
    chosen = np.flatnonzero(at.model.kernel[*pool.T]).tolist()
    while len(left := _open_candidates(problem, chosen)):
        gains, weights = at.additions(pool[left])
        best = gains.argmax()
        if not chosen and gains[best] < 0:
            raise InputError("Every candidate goes against its sign. Check the signs given.")
        if chosen and gains[best] < problem.parsimony * at.chance_gain:
            return
        chosen.append(int(left[best]))
        at = _exchanged(at, pool[:0], pool[left[best]], weights[best])
        yield at


def pruned(at: Expansion, parsimony: float) -> Iterator[Expansion]:
    """Takes out the cheapest term, for as long as one is faulty or gains too little."""
    while len(at.terms) > 1 and (smaller := _without_a_term(at, parsimony)):
        at = smaller
        yield at


def _without_a_term(at: Expansion, parsimony: float) -> Expansion | None:
    least_gain = _KEPT_SHARE * parsimony * at.chance_gain
    # A term that has a price stays for as long as it pays that.
    costs = np.where(at.objective.price_slopes(at.terms), np.inf, at.removals())
    is_faulty = faulty(at)
    for term in np.argsort(costs):
        if is_faulty[term] or costs[term] < least_gain:
            smaller = at.objective.refit(at.model.only(np.delete(at.terms, term, axis=0)))
            # The estimate is too low for a concept's only term, for which its weight can make up.
            if is_faulty[term] or smaller.loss - at.loss < least_gain:
                return smaller
    return None


def faulty(at: Expansion) -> NDArray[np.bool_]:
    """Says which terms cancel another, or have a weight that their sign holds at 0."""
    is_idle = np.abs(at.model.kernel[*at.terms.T]) <= 2 * LEAST_WEIGHT
    cancelling = at.objective.cancelling
    return is_idle | cancelling.offenders(at.model) if cancelling else is_idle


def added(at: Expansion, pool: Terms, least_gain: float) -> Expansion | None:
    """Returns the model with the best candidate too, if that promises enough."""
    gains, weights = at.additions(pool)
    best = gains.argmax()
    return _exchanged(at, pool[:0], pool[best], weights[best]) if gains[best] > least_gain else None


def swapped(at: Expansion, pool: Terms, among: Terms | None = None) -> Iterator[Expansion]:
    """Replaces one term by a candidate for as long as that lowers the loss.

    With `among`, only those terms may be replaced.
    """
    for _ in range(2 * len(at.terms)):
        gains, weights = at.swaps(pool)
        is_last = np.bincount(at.terms[:, 1])[at.terms[:, 1]] == 1
        gains[is_last[:, None] & (at.terms[:, 1:] != pool[:, 1])] = -np.inf
        if among is not None:
            gains[~np.isin(at.terms[:, 0], among[:, 0])] = -np.inf
        best = gains.argmax(axis=1)
        promised = gains.max(axis=1)
        tries = (
            _exchanged(at, at.terms[[old]], pool[best[old]], weights[old, best[old]])
            for old in np.argsort(-promised)[:_SWAP_TRIES]
            if promised[old] > LEAST_GAIN
        )
        better = next((tried for tried in tries if tried.loss < at.loss - LEAST_GAIN), None)
        if better is None:
            return
        at = better
        yield at


def _exchanged(at: Expansion, old: Terms, new: Terms, weight: float) -> Expansion:
    kernel = at.model.kernel.copy()
    kernel[*old.T], kernel[*new] = 0, weight or 1e-6
    return at.objective.refit(replace(at.model, kernel=kernel))


def by_auroc(problem: Problem) -> Iterator[Expansion]:
    """Adds the candidate that, with its dense weight, gives the highest AUROC (Wu et al. 2022).

    A candidate changes one concept's sum by one column, so all are scored without a forward pass.
    """
    dense, labels, pool = problem.dense, problem.labels, problem.pool
    feature, concept = pool.T
    columns = problem.objective.features[:, feature]
    changes = (columns * dense.kernel[feature, concept].astype(np.float32)).T
    sums = np.repeat(dense.bias[:, None], len(labels), axis=1).astype(np.float32)
    weights = dense.readout.weights.astype(np.float32)[:, None]
    chosen: list[int] = []
    while len(left := _open_candidates(problem, chosen)):
        parts = weights * dense.link(sums)
        others = parts.sum(axis=0) - parts
        scores = []
        for block in np.array_split(left, 1 + left.size * len(labels) // _BLOCK_CELLS):
            k = concept[block]
            scores.append(
                auroc(labels, others[k] + weights[k] * dense.link(sums[k] + changes[block]))
            )
        chosen.append(best := int(left[np.argmax(np.concatenate(scores))]))
        sums[concept[best]] += changes[best]
        yield problem.keeping(pool[chosen])


def by_weight(problem: Problem) -> Iterator[Expansion]:
    """Adds the candidates in the order of their dense weights' size."""
    weights = problem.dense.kernel[*problem.pool.T]
    order = np.argsort(-np.abs(weights), kind="stable")
    order = order[(weights * problem.objective.signs_of(problem.pool))[order] >= 0]
    for size in range(1, min(problem.terms, len(order)) + 1):
        yield problem.keeping(problem.pool[order[:size]])


METHODS: dict[str, Callable[[Problem], Iterator[Expansion]]] = {
    "greedy": greedy,
    "auroc": by_auroc,
    "weight": by_weight,
}


def selection_curve(
    method: str, models: Iterable[SparseModel], *splits: tuple[Floats, Floats]
) -> pd.DataFrame:
    """Returns the AUROC by number of terms, given both splits' features and labels.

    Of several models of one size, the last counts.
    """
    by_size = {np.count_nonzero(model.kernel): model for model in models}
    rows = [
        (method, size, *(float(auroc(y, model.logits(x))) for x, y in splits))
        for size, model in by_size.items()
    ]
    return pd.DataFrame(rows, columns=["method", "terms", "train_auroc", "validation_auroc"])


def _open_candidates(problem: Problem, chosen: list[int]) -> NDArray[np.intp]:
    """Returns the positions in the pool of the candidates that may be added next."""
    pool, places = problem.pool, problem.terms - len(chosen)
    left = np.setdiff1d(np.arange(len(pool) if places > 0 else 0), chosen)
    empty = np.setdiff1d(pool[:, 1], pool[chosen, 1])
    if problem.fills_concepts and len(empty) >= places:
        return left[np.isin(pool[left, 1], empty)]
    return left
