"""Choosing the few (feature, concept) terms that the final model keeps.

Each method yields the refitted models of 1, 2, 3, ... terms, from the training data alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from clinzoo.concepts.sparse import Floats, Readout, TermModel
from clinzoo.evaluation.metrics import auroc

Terms = NDArray[np.intp]  # [n, 2]: feature, concept

_MASS = 0.9
_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True)
class Problem:
    """What to select from, and on.

    Attributes:
        dense: The trained model with every term.
        features: The training cases' features.
        labels: Their labels.
        targets: What the sparse model is fitted to: the labels, or risks from 0 to 1.
        terms: The most terms to keep.
        ridge: The refit's penalty on the terms' weights.
    """

    dense: TermModel
    features: Floats
    labels: Floats
    targets: Floats
    terms: int
    ridge: float

    def refit(self, model: TermModel) -> TermModel:
        return model.refitted(self.features, self.targets, self.ridge)

    def candidates(self) -> Terms:
        """Returns each concept's largest weights, up to 90 % of its absolute mass.

        A constant feature is no candidate. Where the rule leaves fewer than `terms`, a concept
        offers its next largest too.
        """
        sizes = np.abs(self.dense.kernel) * (np.ptp(self.features, axis=0) > 1e-4)[:, None]
        found = []
        for concept, column in enumerate(sizes.T):
            order = np.argsort(-column, kind="stable")[: np.count_nonzero(column)]
            count = np.searchsorted(np.cumsum(column[order]), _MASS * column.sum()) + 1
            found += [(f, concept) for f in order[: max(count, -(-self.terms // sizes.shape[1]))]]
        return np.array(found, np.intp).reshape(-1, 2)


def greedy(problem: Problem) -> Iterator[TermModel]:
    """Adds the candidate that promises the largest fall in log-loss, refits, and repeats.

    The promise is the score test's: gradient² / curvature, less the curvature that the terms
    already chosen explain. So a near copy of a chosen term promises little.
    """
    pool = problem.candidates()
    columns = problem.features[:, pool[:, 0]]
    model = problem.dense.only(pool[:0])
    level = logit(problem.targets.mean()) - model.link(model.bias) @ model.readout.weights
    model = replace(model, readout=Readout(model.readout.weights, float(level)))
    chosen: list[int] = []
    while len(left := _open_candidates(pool, chosen, problem.terms)):
        model = _revived(model)
        risk = expit(model.logits(problem.features))
        spread = np.sqrt(risk * (1 - risk) + 1e-9)
        # How each case's logit moves with each candidate's weight, weighted as in a Newton step.
        by_concept = (model.sensitivity(problem.features) * spread[:, None]).astype(np.float32)
        effects = columns * by_concept[:, pool[:, 1]]
        known = np.column_stack([spread, effects[:, chosen]])
        information = known.T @ known + np.diag([0, *[problem.ridge] * len(chosen)])
        shared = known.T.astype(np.float32) @ effects
        explained = np.sum(shared * np.linalg.lstsq(information, shared)[0], axis=0)
        curvature = np.einsum("ij,ij->j", effects, effects) - explained
        curvature = np.maximum(curvature, 1e-3) + problem.ridge
        gradient = ((problem.targets - risk) / spread).astype(np.float32) @ effects
        chosen.append(best := int(left[np.argmax((gradient**2 / curvature)[left])]))
        kernel = model.kernel.copy()
        kernel[*pool[best]] = gradient[best] / curvature[best]
        yield (model := problem.refit(replace(model, kernel=kernel)))


def by_auroc(problem: Problem) -> Iterator[TermModel]:
    """Adds the candidate that, with its dense weight, gives the highest AUROC (Wu et al. 2022).

    A candidate changes one concept's sum by one column, so all are scored without a forward pass.
    """
    dense, labels, pool = problem.dense, problem.labels, problem.candidates()
    feature, concept = pool.T
    changes = (problem.features[:, feature] * dense.kernel[feature, concept].astype(np.float32)).T
    sums = np.repeat(dense.bias[:, None], len(labels), axis=1).astype(np.float32)
    weights = dense.readout.weights.astype(np.float32)[:, None]
    chosen: list[int] = []
    while len(left := _open_candidates(pool, chosen, problem.terms)):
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
        yield problem.refit(dense.only(pool[chosen]))


def by_weight(problem: Problem) -> Iterator[TermModel]:
    """Adds the candidates in the order of their dense weights' size."""
    pool = problem.candidates()
    order = pool[np.argsort(-np.abs(problem.dense.kernel[*pool.T]), kind="stable")]
    for size in range(1, min(problem.terms, len(order)) + 1):
        yield problem.refit(problem.dense.only(order[:size]))


METHODS: dict[str, Callable[[Problem], Iterator[TermModel]]] = {
    "greedy": greedy,
    "auroc": by_auroc,
    "weight": by_weight,
}


def select_terms(
    problem: Problem, method: str, validation: tuple[Floats, Floats]
) -> tuple[TermModel, pd.DataFrame]:
    """Returns the method's last model, and its AUROC by number of terms beside another method's.

    The validation features and labels are only scored.
    """
    rows, last = [], {}
    for name in (method, "greedy" if method == "weight" else "weight"):
        for size, model in enumerate(METHODS[name](problem), 1):
            last[name] = model
            splits = (problem.features, problem.labels), validation
            rows.append((name, size, *(float(auroc(y, model.logits(x))) for x, y in splits)))
    curve = pd.DataFrame(rows, columns=["method", "terms", "train_auroc", "validation_auroc"])
    return last[method], curve


def _open_candidates(pool: Terms, chosen: list[int], terms: int) -> NDArray[np.intp]:
    """Those that may be added next. The last places go to concepts that have no term yet."""
    left = np.setdiff1d(np.arange(len(pool) if len(chosen) < terms else 0), chosen)
    empty = np.setdiff1d(pool[:, 1], pool[chosen, 1])
    return left[np.isin(pool[left, 1], empty)] if len(empty) >= terms - len(chosen) else left


def _revived(model: TermModel) -> TermModel:
    """The same function, in which a concept without terms weighs as much as the heaviest.

    A refit takes such a concept's weight to 0, and then no candidate of it would promise anything.
    """
    weights, bias = model.readout
    revived = np.where(model.kernel.any(axis=0), weights, np.abs(weights).max())
    bias += float(model.link(model.bias) @ (weights - revived))
    return replace(model, readout=Readout(revived, bias))
