"""Measure the figures that the manual reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import tyro

from clinzoo.datasets.errors import InputError
from clinzoo.datasets.options import SourceOptions
from clinzoo.datasets.startup import import_tensorflow
from clinzoo.scripts.command import execute
from clinzoo.settings import Settings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Flags:
    """Measure the figures that the manual reports."""

    data: str
    """NAME, NAME:PATH or a prepared .npz; for extraction, mimic3:PATH of the demo."""
    what: tyro.conf.Positional[
        Literal[
            "accuracy",
            "extraction",
            "deferral",
            "deferral-time",
            "costs",
            "multi-mega",
            "opinions",
            "pipeline",
        ]
    ] = "accuracy"
    """Risk models beside LightGBM; reading MIMIC-III beside a bare scan; the methods of deferring;
    their time beside plain Keras; defer and reject over costs; Multi against Mega; dup beside uvc;
    or the image pipeline beside the model."""
    repeats: int = 5
    """The number of seeds, folds or timed runs."""
    test_data: str | None = None
    """The test data. Without it, accuracy cross-validates inside --data."""
    models: tuple[str, ...] = ("cbm", "logistic", "lstm")
    """accuracy: the models to measure."""
    encoder: str | None = None
    """deferral, opinions: another encoder than the usual one."""
    chart_rows: tuple[int, ...] = (3_000_000, 30_000_000)
    """extraction: the sizes to replicate the demo to."""
    out: Path = Path("costs.png")
    """costs: the PNG file of the figure."""
    overwrite: bool = False
    """Replace --out if it exists."""
    settings: Settings = field(default_factory=Settings)
    source: SourceOptions = field(default_factory=SourceOptions)


def run(flags: Flags) -> None:
    from clinzoo.report.terminal import print_table

    if flags.repeats < 1:
        raise InputError(f"--repeats is {flags.repeats}. Give at least 1.")
    table = _measure(flags)
    print_table(list(table.columns), table.to_numpy())


def _measure(flags: Flags) -> "pd.DataFrame":
    from clinzoo.training.plan import read_data

    if flags.what == "extraction":
        from clinzoo.benchmarks.extraction import measure_extraction

        return measure_extraction(flags.data, flags.chart_rows, flags.repeats)
    import_tensorflow()
    if flags.what == "pipeline":
        from clinzoo.benchmarks.pipeline import measure_pipeline

        return measure_pipeline(flags.data, flags.repeats)
    if flags.what == "opinions":
        from clinzoo.benchmarks.opinions import compare_opinions

        sources = flags.data, flags.test_data, flags.source.given()
        return compare_opinions(
            lambda seed: read_data(*sources, {"blur": True, "draw": seed}),
            *(flags.settings, flags.repeats, flags.encoder),
        )
    data, test = read_data(flags.data, flags.test_data, flags.source.given())
    study = data, test, flags.settings, flags.repeats
    match flags.what:
        case "accuracy":
            from clinzoo.benchmarks.accuracy import compare

            return compare(flags.models, *study)
        case "deferral":
            from clinzoo.benchmarks.deferral import compare_methods

            return compare_methods(*study, flags.encoder)
        case "deferral-time":
            from clinzoo.benchmarks.deferral import time_fit

            return time_fit(*study)
        case "costs":
            from clinzoo.experiments.costs import sweep_costs

            return sweep_costs(*study, flags.out, flags.overwrite)
        case "multi-mega":
            from clinzoo.experiments.multi_mega import multi_or_mega

            return multi_or_mega(*study)


if __name__ == "__main__":
    execute(Flags, run)
