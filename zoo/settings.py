"""The settings of training. Each is a flag, a keyword of `train` and a key of config.json."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from clinzoo.datasets.errors import InputError, flag, unknown


def _within(default: Any, low: float, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train."""

    seed: int = _within(0, 0, 2**31 - 1)
    """Decides the split, the first weights and the order of batches."""
    test_share: float = _within(0.2, 0.01, 0.9)
    """The share of patients set aside for the test, if there is no test data."""
    validation_share: float = _within(0.1, 0.01, 0.9)
    """The share of the training patients kept for early stopping and calibration."""
    epochs: int = _within(100, 1)
    """The most passes over the training data."""
    patience: int = _within(10, 1)
    """Stop after this many epochs without a better validation loss."""
    batch_size: int = _within(256, 1)
    """Cases in a batch. Small cohorts get smaller batches, so that an epoch has 8 steps."""
    learning_rate: float = _within(5e-3, 1e-8, 10)
    """Adam's learning rate."""
    class_weights: bool = True
    """Give both classes the same total weight in the loss."""

    initial_window: float = _within(1.0, 0, 1)
    """cbm, logistic: where windows start, from 0 (the last step) to 1 (every step)."""
    anneal_epochs: int = _within(20, 0)
    """cbm, logistic: the epochs over which the windows' edges sharpen."""
    terms: int | None = _within(None, 1, 1000)
    """cbm, logistic: the most terms in the final model; by default 10 a concept, or 40."""
    selection: Literal["greedy", "auroc", "weight"] = "greedy"
    """cbm, logistic: pick each next term by its gain in log-loss, by its gain in AUROC as the
    paper does, or by the size of its weight."""
    teacher_share: float = _within(0.8, 0, 1)
    """cbm, logistic: how much the final terms are fitted to a black box's out-of-fold risks
    rather than to the labels."""
    refit_ridge: float = _within(5.0, 0)
    """cbm, logistic: the ridge penalty on the chosen terms, beside the summed log-loss."""

    concepts: int = _within(4, 1, 100)
    """cbm: the number of concepts."""
    l1: float = _within(3e-3, 0)
    """cbm: the L1 penalty, which keeps each concept small."""
    cosine: float = _within(1e-2, 0)
    """cbm: the cosine penalty, which keeps concepts apart."""

    penalty: Literal["ridge", "lasso", "horseshoe"] = "lasso"
    """logistic: the kind of penalty on the weights."""
    penalty_strength: float = _within(1.0, 0)
    """logistic: the penalty's strength, as a multiple of the default for its kind."""

    units: int = _within(96, 1, 4096)
    """lstm: the size of the hidden state."""
    dropout: float = _within(0.5, 0, 0.95)
    """lstm: the dropout rate on the inputs and on the last state."""
    l2: float = _within(1e-3, 0)
    """lstm: the ridge penalty on the input weights."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if get_origin(setting.type) is Literal:
                if value not in get_args(setting.type):
                    raise unknown(flag(setting.name), str(value), get_args(setting.type))
            elif "range" in setting.metadata and value is not None:
                low, high = setting.metadata["range"]
                whole = int in (setting.type, *get_args(setting.type))
                valid = isinstance(value, Integral if whole else Real) and math.isfinite(value)
                if not (valid and low <= value <= high):
                    kind = "a whole number" if whole else "a number"
                    limits = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
                    raise InputError(f"{flag(setting.name)} is {value!r}. Give {kind} {limits}.")
                object.__setattr__(self, setting.name, int(value) if whole else float(value))

    def changed(self) -> list[str]:
        """Returns the names of the settings that differ from their defaults."""
        return [s.name for s in fields(self) if getattr(self, s.name) != s.default]
