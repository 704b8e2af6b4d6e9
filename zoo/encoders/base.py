"""What the trainer needs of an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import pandas as pd

from clinzoo.concepts.sparse import Readout
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.layers.tensor import Tensor
from clinzoo.settings import Settings


class Step(NamedTuple):
    """One step of an encoder's own fitting: what Keras would log of an epoch, and `watched`."""

    logs: dict[str, float]
    watched: dict[str, Any]


class Encoder(ABC):
    """Owns a network from raw inputs to an "encoding", and any other named outputs.

    The trainer calls `build` and fits the network under a head. An encoder never sees the test
    split.

    Attributes:
        network: The current network. `finalize` may replace it.
        fixed: A tensor in it through which the encoding passes, and up to which nothing is
            trained. The trainer computes it once.
        selects_terms: Whether it must be finished under a risk head, by `finalize` or `solve`.
        solves_itself: Whether it is fitted by `solve`, and not by gradient.
        steps: How `solve` went.
        warmup_epochs: Early stopping ignores this many epochs.
        averaging: If above 0, the weights that are validated and kept are a moving average over
            the steps, with this momentum.
    """

    network: keras.Model
    fixed: Tensor = None
    selects_terms = False
    solves_itself = False
    steps: Sequence[Step] = ()
    warmup_epochs = 0
    averaging = 0.0

    def __init__(self, schema: Schema, settings: Settings) -> None:
        self.schema = schema
        self.settings = settings

    @abstractmethod
    def build(self, train: Cohort) -> None:
        """Makes `network`, with its preprocessing fitted to the training data."""

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        """Returns its parts of the loss, given the head's kernels as one vector."""
        return {}

    def begin_epoch(self, epoch: int) -> None:
        """Follows any schedule of its own."""
        return

    def watched(self) -> dict[str, Any]:
        """Returns numbers and arrays for TensorBoard to follow, by tag."""
        return {}

    def solve(self, train: Cohort, validation: Cohort | None) -> Readout:
        """Makes `network`, and returns a head's calibrated weights. `validation` is only scored."""
        raise NotImplementedError

    def finalize(self, readout: Readout, train: Cohort, validation: Cohort) -> Readout:
        """Makes `network` the one to be saved, and returns the head's weights on its encoding."""
        raise NotImplementedError

    def tables(self, readout: Readout | None) -> dict[str, pd.DataFrame]:
        """Returns the tables that describe the final model, by file stem."""
        return {}
