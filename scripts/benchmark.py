"""Measure the figures that the manual reports, and run the sources' experiments."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import tyro

from clinzoo.datasets.errors import unknown
from clinzoo.datasets.options import SourceOptions
from clinzoo.scripts.command import execute
from clinzoo.settings import Settings, Workers

# Each is a function from a `Setup` to a table.
BENCHMARKS = {
    "accuracy": "benchmarks.accuracy:accuracy",
    "sizes": "benchmarks.accuracy:sizes",
    "ablation": "benchmarks.accuracy:ablation",
    "travel": "benchmarks.accuracy:travel",
    "deferral": "benchmarks.deferral:methods",
    "opinions": "benchmarks.opinions:opinions",
    "fit-time": "benchmarks.accuracy:fit_time",
    "step-time": "benchmarks.step:step_time",
    "deferral-time": "benchmarks.deferral:fit_time",
    "report-time": "benchmarks.overheads:report_time",
    "workers": "benchmarks.overheads:workers",
    "scaling": "benchmarks.scaling:scaling",
    "extraction": "benchmarks.extraction:extraction",
    "pipeline": "benchmarks.pipeline:pipeline",
    "concepts": "experiments.paper:concepts",
    "selection": "experiments.paper:selection",
    "weights": "experiments.paper:weights",
    "baselines": "experiments.paper:baselines",
    "checks": "experiments.paper:checks",
    "costs": "experiments.costs:costs",
    "multi-mega": "experiments.multi_mega:multi_or_mega",
}


@dataclass(frozen=True)
class Flags:
    """Measure the figures that the manual reports, and run the sources' experiments."""

    what: tyro.conf.Positional[str] = "accuracy"
    """Of accuracy: accuracy, sizes, ablation, travel, deferral, opinions. Of time and memory:
    fit-time, step-time, deferral-time, report-time, workers, scaling, extraction, pipeline. From
    the sources: concepts, selection, weights, baselines, checks, costs, multi-mega."""
    data: str = "simulated-icu"
    """NAME, NAME:PATH or a prepared .npz; for extraction, mimic3:PATH of the demo."""
    test_data: str | None = None
    """The test data, written like --data. By default, a share of the patients is set aside."""
    repeats: int | None = None
    """The number of seeds or timed runs; 5 by default, and 6 for the paper's experiments."""
    folds: int | None = None
    """Cross-validate by patient, in this many folds."""
    models: tuple[str, ...] = ("ebm", "cbm", "paper", "logistic", "lstm")
    """accuracy, fit-time: what to measure beside LightGBM. paper and gradient are cbm's recipes;
    ebm has 2 bags, and ebm-14 its library's usual 14."""
    encoder: str | None = None
    """deferral, opinions: another encoder than the usual one."""
    site: str = "ICUType"
    """travel: the categorical static whose levels are left out in turn."""
    chart_rows: tuple[int, ...] = (3_000_000, 30_000_000)
    """extraction: the sizes to replicate the demo to."""
    out: Path | None = None
    """The folder of the table, any figure and the finished fits, which a later command reuses. By
    default, a fresh numbered one under benchmarks/."""
    overwrite: bool = False
    """Replace a table in --out that was made with other flags."""
    where: Workers = field(default_factory=Workers)
    settings: Settings = field(default_factory=Settings)
    source: SourceOptions = field(default_factory=SourceOptions)


def run(flags: Flags) -> None:
    if flags.what not in BENCHMARKS:
        raise unknown("benchmark", flags.what, BENCHMARKS)
    from clinzoo.datasets.registry import Source
    from clinzoo.datasets.startup import import_tensorflow
    from clinzoo.report.terminal import print_frame, say
    from clinzoo.runs.folder import next_folder
    from clinzoo.studies.setup import Setup
    from clinzoo.studies.study import check_counts, open_study

    location = BENCHMARKS[flags.what]
    repeats = (6 if ".paper:" in location else 5) if flags.repeats is None else flags.repeats
    check_counts(repeats, flags.folds)
    Source.parse(flags.data)
    names = ("data", "test_data", "folds", "encoder", "models", "site", "chart_rows")
    own: dict[str, Any] = {name: getattr(flags, name) for name in names} | {"repeats": repeats}
    question = own | asdict(flags.settings) | flags.source.given()
    folder = flags.out or next_folder(flags.what, "benchmarks")
    with open_study(folder, flags.what, question, flags.where, flags.overwrite) as study:
        setup = Setup(study=study, settings=flags.settings, options=flags.source.given(), **own)
        import_tensorflow()
        table = resolve_name(f"clinzoo.{location}")(setup)
        study.write(flags.what, table)
    print_frame(table)
    say(f"Wrote {' and '.join(str(p) for p in sorted(folder.glob(f'{flags.what}.[cp]*')))}")


if __name__ == "__main__":
    execute(Flags, run)
