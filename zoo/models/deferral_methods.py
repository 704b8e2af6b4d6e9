"""The methods of learning to defer. Each is a loss, and a rule from the logits to a decision."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from clinzoo.layers import deferral_losses as losses
from clinzoo.layers.operating_point import MARGIN_SCALE
from clinzoo.layers.tensor import Tensor


class Batch(NamedTuple):
    """What a method's loss reads. `expert_loss` is the expert's smoothed cross-entropy."""

    labels: Tensor
    logits: Tensor
    gate: Tensor
    expert_right: Tensor
    expert_loss: Tensor
    cost: float
    alpha: float


class Method(NamedTuple):
    """A method.

    Attributes:
        loss: Each case's loss.
        rule: From the class logits, the gate's logit, the cost and α, a logit that is positive
            where the case is deferred.
        alpha: The default of its parameter, if it has one.
        reject_cost: The default cost of a rejection, in the method's own unit.
    """

    loss: Callable[[Batch], Tensor]
    rule: Callable[[Tensor, Tensor, float, float], Tensor]
    alpha: float = 1.0
    reject_cost: float = 0.3


def compare(expert: Tensor, model: Tensor, cost: float) -> Tensor:
    """The Bayes rule: defer where the expert is likelier to be right, by more than the cost."""
    return MARGIN_SCALE * (expert - model - cost)


def confidence(logits: Tensor) -> Tensor:
    return ops.max(ops.softmax(logits), axis=-1)


def _madras_loss(b: Batch) -> Tensor:
    model_loss = losses.cross_entropy(b.labels, b.logits)
    return losses.mixture_loss(model_loss, b.expert_loss, ops.sigmoid(b.gate), b.cost)


def _confidence_loss(b: Batch) -> Tensor:
    return losses.cross_entropy(b.labels, b.logits) + ops.softplus(b.gate) - b.expert_right * b.gate


def softmax_expert_chance(logits: Tensor, gate: Tensor, alpha: float) -> Tensor:
    """Returns the probability e that the expert is right, as the softmax surrogate estimates it.

    At the optimum the classes share a mass of 1 - (1 - α)·e, and deferring has e. So their ratio
    p_defer / (1 - p_defer) is e itself only if α is 1.
    """
    ratio = ops.exp(ops.minimum(gate - ops.logsumexp(logits, axis=-1), 20.0))
    # An estimate above 1 is noise. A little room above it keeps the order of such cases.
    return ops.minimum(ratio / (1 + (1 - alpha) * ratio), 1.65)


def _softmax_rule(logits: Tensor, gate: Tensor, cost: float, alpha: float) -> Tensor:
    expert = softmax_expert_chance(logits, gate, alpha)
    return compare(expert, confidence(logits), cost)


METHODS = {
    "madras": Method(_madras_loss, lambda logits, gate, cost, alpha: gate, reject_cost=0.6),
    "softmax": Method(
        lambda b: losses.softmax_surrogate_loss(
            b.labels, b.logits, b.gate, b.expert_right, b.alpha
        ),
        _softmax_rule,
    ),
    "one-vs-all": Method(
        lambda b: losses.one_vs_all_loss(b.labels, b.logits, b.gate, b.expert_right),
        lambda logits, gate, cost, alpha: compare(
            ops.sigmoid(gate), ops.sigmoid(ops.max(logits, -1)), cost
        ),
    ),
    "realizable": Method(
        lambda b: losses.realizable_loss(
            b.labels, b.logits, b.gate, b.expert_right, b.alpha, b.cost
        ),
        lambda logits, gate, cost, alpha: gate - ops.max(logits, axis=-1),
        alpha=0.5,
    ),
    "confidence": Method(
        _confidence_loss,
        lambda logits, gate, cost, alpha: compare(ops.sigmoid(gate), confidence(logits), cost),
    ),
}
