"""Measure the figures that the manual reports."""

from dataclasses import dataclass, field

from clinzoo.datasets.options import SourceOptions
from clinzoo.scripts.command import execute
from clinzoo.settings import Settings


@dataclass(frozen=True)
class Flags:
    """Measure models' accuracy and fitting time beside LightGBM's."""

    data: str
    """NAME, NAME:PATH or a prepared .npz."""
    test_data: str | None = None
    """The test data. Without it, the models are cross-validated inside --data."""
    models: tuple[str, ...] = ("cbm", "logistic", "lstm")
    """The models to measure."""
    repeats: int = 5
    """The number of seeds, or of folds."""
    settings: Settings = field(default_factory=Settings)
    source: SourceOptions = field(default_factory=SourceOptions)


def run(flags: Flags) -> None:
    from clinzoo.benchmarks.accuracy import compare
    from clinzoo.report.terminal import print_table
    from clinzoo.training.plan import read_data

    data, test = read_data(flags.data, flags.test_data, flags.source.given())
    table = compare(flags.models, data, test, flags.settings, flags.repeats)
    print_table(list(table.columns), table.to_numpy())


if __name__ == "__main__":
    execute(Flags, run)
