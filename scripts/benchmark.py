"""Measure the figures that the manual reports."""

from dataclasses import dataclass, field
from typing import Literal

import tyro

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.options import SourceOptions
from clinzoo.scripts.command import execute
from clinzoo.settings import Settings


@dataclass(frozen=True)
class Flags:
    """Measure models beside LightGBM, or the extraction of MIMIC-III beside a bare scan."""

    data: str
    """NAME, NAME:PATH or a prepared .npz; for extraction, mimic3:PATH of the demo."""
    what: tyro.conf.Positional[Literal["accuracy", "extraction"]] = "accuracy"
    """What to measure."""
    repeats: int = 5
    """The number of seeds, folds or timed runs."""
    test_data: str | None = None
    """accuracy: the test data. Without it, the models are cross-validated inside --data."""
    models: tuple[str, ...] = ("cbm", "logistic", "lstm")
    """accuracy: the models to measure."""
    chart_rows: tuple[int, ...] = (3_000_000, 30_000_000)
    """extraction: the sizes to replicate the demo to."""
    settings: Settings = field(default_factory=Settings)
    source: SourceOptions = field(default_factory=SourceOptions)


def run(flags: Flags) -> None:
    from clinzoo.datasets.registry import Source
    from clinzoo.report.terminal import print_table
    from clinzoo.training.plan import read_data

    if flags.repeats < 1:
        raise InputError(f"--repeats is {flags.repeats}. Give at least 1.")
    if flags.what == "extraction":
        from clinzoo.benchmarks.extraction import measure_extraction

        source = Source.parse(flags.data)
        if source.name != "mimic3" or not source.path:
            raise InputError("This benchmark replicates MIMIC-III. Give --data mimic3:PATH.")
        table = measure_extraction(source.path, flags.chart_rows, flags.repeats)
    else:
        data, test = read_data(flags.data, flags.test_data, flags.source.given())
        from clinzoo.benchmarks.accuracy import compare

        table = compare(flags.models, data, test, flags.settings, flags.repeats)
    print_table(list(table.columns), table.to_numpy())


if __name__ == "__main__":
    execute(Flags, run)
