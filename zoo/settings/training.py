"""The settings that every model has."""

from dataclasses import dataclass
from typing import ClassVar

from clinzoo.settings.part import Part, setting


@dataclass(frozen=True, kw_only=True)
class RunSettings(Part):
    """How the data is split, where training starts from, and what the report shows."""

    group = "run"

    seed: int = setting(
        0, "Decides the split, the first weights and the order of batches.", 0, 2**31 - 1
    )
    test_share: float = setting(
        0.2, "The share of patients set aside for the test, if there is no test data.", 0.01, 0.9
    )
    split_by: str | None = setting(
        None,
        "Test on the latest stays (time), or on whole values of a column such as the hospital, "
        "which is then no feature.",
    )
    test_values: tuple[str, ...] = setting(
        (), "The values of that column to test on. By default, they are drawn at random."
    )
    validation_share: float = setting(
        0.1,
        "The share of the training patients kept for early stopping and calibration.",
        0.01,
        0.9,
    )
    init_from: str | None = setting(
        None,
        "A finished run to train further on this data. It keeps its terms or its layers.",
        is_path=True,
    )
    report_cases: int = setting(
        0, "List this many test cases in the report, which otherwise names no patient.", 0, 1000
    )


@dataclass(frozen=True, kw_only=True)
class DescentSettings(Part):
    """How Adam trains. An encoder's settings extend these, and may change the defaults.

    Attributes:
        averaging: If above 0, the weights that are validated and kept are a moving average over
            the steps, with this momentum.
    """

    group = "gradient descent"
    averaging: ClassVar[float] = 0.0

    epochs: int = setting(100, "The most passes over the training data.", 1)
    patience: int = setting(10, "Stop after this many epochs without a better validation loss.", 1)
    batch_size: int = setting(
        256, "Cases in a batch. Small cohorts get fewer, for 8 steps an epoch.", 1
    )
    learning_rate: float = setting(5e-3, "Adam's learning rate.", 1e-8, 10)

    def head_penalties(self) -> dict[str, float]:
        """Returns the strength of each penalty that the encoder wants on the head's kernels."""
        return {}
