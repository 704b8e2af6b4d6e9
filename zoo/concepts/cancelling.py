"""Keeping a term out of a model in which it would merely cancel another."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from clinzoo.concepts.sparse import Floats, SparseModel, Terms

# Two terms whose parts of the logit correlate below this mostly cancel each other.
_CANCELLING = -0.7


@dataclass(frozen=True)
class Cancelling:
    """Knows which of some features `[cases, features]` cancel each other."""

    features: Floats
    _correlations: dict[int, Floats] = field(default_factory=dict, repr=False)

    def offenders(self, model: SparseModel) -> NDArray[np.bool_]:
        """Says which of a model's terms, in the order of `np.argwhere`, cancel another."""
        terms = np.argwhere(model.kernel)
        return self.bars(model, terms, model.kernel[*terms.T])

    def bars(self, model: SparseModel, pool: Terms, weights: Floats) -> NDArray[np.bool_]:
        """Says which candidates would cancel one of the model's terms, given their weights.

        With `weights [pool]` a candidate is added. With `[own, pool]` it replaces each own term.
        """
        terms = np.argwhere(model.kernel)
        correlations = [self._correlated(row)[pool[:, 0]] for row in terms[:, 0]]
        signs = np.sign(model.kernel[*terms.T])[:, None] * np.sign(weights)
        cancels = signs * np.reshape(correlations, (len(terms), len(pool))) < _CANCELLING
        replaced = cancels if weights.ndim == 2 else 0
        return cancels.sum(axis=0) > replaced

    def _correlated(self, feature: int) -> Floats:
        """Returns one feature's correlation with each."""
        if feature not in self._correlations:
            column, spreads = self.features[:, feature], self._spreads
            covariances = (column - column.mean()) @ self.features / len(column)
            self._correlations[feature] = covariances / (spreads * spreads[feature] + 1e-9)
        return self._correlations[feature]

    @cached_property
    def _spreads(self) -> Floats:
        squares = np.einsum("ij,ij->j", self.features, self.features) / len(self.features)
        return np.sqrt(np.maximum(squares - self.features.mean(axis=0) ** 2, 0))
