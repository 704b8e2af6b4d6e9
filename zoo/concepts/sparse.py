"""A concept model or a linear one over cached features, in NumPy."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Floats = NDArray[np.floating[Any]]

# Keeps the head finite when classes separate. It is too weak to matter otherwise.
_READOUT_RIDGE = 0.05


class Readout(NamedTuple):
    """A linear function of an encoding that gives the label's logit."""

    weights: Floats
    bias: float


@dataclass(frozen=True)
class TermModel:
    """logit = link(features · kernel + bias) · readout. A term is a non-zero entry of the kernel.

    If `squashed`, the link is the sigmoid and each column is a concept. Otherwise there is one
    column, no link, and a readout weight of 1.
    """

    kernel: Floats
    bias: Floats
    readout: Readout
    squashed: bool

    @classmethod
    def linear(cls, readout: Readout) -> "TermModel":
        return cls(readout.weights[:, None], np.zeros(1), Readout(np.ones(1), readout.bias), False)

    @property
    def concepts(self) -> int:
        return len(self.bias)

    def link(self, sums: Floats) -> Floats:
        return expit(sums) if self.squashed else sums

    def logits(self, features: Floats) -> Floats:
        return self.activations(features) @ self.readout.weights + self.readout.bias

    def activations(self, features: Floats) -> Floats:
        used = self.kernel.any(axis=1)
        return self.link(features[:, used] @ self.kernel[used] + self.bias)

    def sensitivity(self, features: Floats) -> Floats:
        """Returns the derivative of each case's logit by each concept's sum."""
        activations = self.activations(features)
        slopes = activations * (1 - activations) if self.squashed else np.ones_like(activations)
        return slopes * self.readout.weights

    def moved(self, old: Floats, new: Floats) -> "TermModel":
        """Returns the model that does with the `new` features what this does with the `old`."""
        spread = new.std(axis=0, dtype=float)
        ratio = old.std(axis=0, dtype=float) / np.where(spread > 1e-4, spread, np.inf)
        kernel = self.kernel * ratio[:, None]
        shift = old.mean(axis=0, dtype=float) @ self.kernel - new.mean(axis=0, dtype=float) @ kernel
        if self.squashed:
            return replace(self, kernel=kernel, bias=self.bias + shift)
        return TermModel.linear(Readout(kernel[:, 0], self.readout.bias + shift[0]))

    def only(self, terms: NDArray[np.intp]) -> "TermModel":
        """Returns the model with no terms but `terms [n, 2]`, as (feature, concept)."""
        kernel = np.zeros_like(self.kernel)
        kernel[*terms.T] = self.kernel[*terms.T]
        return replace(self, kernel=kernel)

    def refitted(self, features: Floats, labels: Floats, ridge: float) -> "TermModel":
        """Returns the model whose terms, biases and readout minimise the ridge log-loss."""
        used = self.kernel.any(axis=1)
        inputs, active = features[:, used].astype(float), self.kernel[used] != 0
        cuts = np.cumsum([active.sum(), self.concepts, self.concepts])

        def unpack(vector: Floats) -> tuple[Floats, Floats, Floats, float]:
            weights, bias, readout, (intercept,) = np.split(vector, cuts)
            kernel = np.zeros(active.shape)
            kernel[active] = weights
            return kernel, bias, readout, float(intercept)

        def loss_and_gradient(vector: Floats) -> tuple[float, Floats]:
            kernel, bias, readout, intercept = unpack(vector)
            activations = self.link(inputs @ kernel + bias)
            logits = activations @ readout + intercept
            error = expit(logits) - labels
            by_sum = np.outer(error, readout)
            loss: Any = np.sum(np.logaddexp(0, logits) - labels * logits)
            loss += ridge / 2 * np.sum(kernel**2)
            if self.squashed:
                by_sum *= activations * (1 - activations)
                loss += _READOUT_RIDGE / 2 * (readout @ readout) + bias @ bias / 2
                free = [by_sum.sum(axis=0) + bias, error @ activations + _READOUT_RIDGE * readout]
            else:
                free = [np.zeros(2)]
            gradient = [(inputs.T @ by_sum + ridge * kernel)[active], *free, [error.sum()]]
            return loss / len(labels), np.concatenate(gradient) / len(labels)

        start = [self.kernel[used][active], self.bias, self.readout.weights, [self.readout.bias]]
        found = minimize(
            loss_and_gradient,
            np.concatenate(start),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 300},
        )
        weights, bias, readout, intercept = unpack(found.x)
        kernel = np.zeros_like(self.kernel)
        kernel[used] = weights
        return replace(self, kernel=kernel, bias=bias, readout=Readout(readout, intercept))

    def tidied(self) -> "TermModel":
        """Returns the same function, with each concept raising risk and the strongest first.

        A concept without terms is a constant, which moves into the readout's bias.
        """
        if not self.squashed:
            return self
        weights, intercept = self.readout
        empty = ~self.kernel.any(axis=0)
        intercept += float(weights[empty] @ expit(self.bias[empty]))
        weights, bias = np.where(empty, 0, weights), np.where(empty, 0, self.bias)
        # sigmoid(-x) = 1 - sigmoid(x)
        signs = np.where(weights < 0, -1, 1)
        intercept += float(weights[weights < 0].sum())
        order = np.argsort(-np.abs(weights) * np.linalg.norm(self.kernel, axis=0), kind="stable")
        readout = Readout(np.abs(weights)[order], intercept)
        return TermModel((self.kernel * signs)[:, order], (bias * signs)[order], readout, True)

    def terms(self) -> NDArray[np.intp]:
        """Returns the terms as (feature, concept), by concept and then by falling size."""
        terms = np.argwhere(self.kernel)
        return terms[np.lexsort((-np.abs(self.kernel[*terms.T]), terms[:, 1]))]

    def readout_on_encoding(self) -> Readout:
        """Returns the head's weights: on the concepts, or for a linear model on the `terms`."""
        if self.squashed:
            return self.readout
        return Readout(self.kernel[*self.terms().T], self.readout.bias)
