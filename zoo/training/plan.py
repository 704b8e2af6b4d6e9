"""What a run will do, settled and checked before TensorFlow is imported."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError, flag, unknown
from clinzoo.datasets.options import SourceOptions
from clinzoo.datasets.progress import log
from clinzoo.datasets.registry import Source
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.splits import Splits, split_cohort
from clinzoo.registry import Architecture
from clinzoo.settings import Settings

Data = Cohort | str | Path

DEFAULT_SOURCE = "simulated-icu"
# With fewer cases of a class, the AUROC's 95 % interval is wider than about ±0.1.
FEW_CASES = 25


@dataclass(frozen=True)
class Plan:
    """The model, its settings, the data as given, and the splits in the schema's order."""

    architecture: Architecture
    settings: Settings
    data: Cohort
    test_data: Cohort | None
    splits: Splits
    schema: Schema

    def settings_in_use(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self.settings).items() if not self.architecture.ignores(k)}


def make_plan(
    architecture: Architecture,
    data: Data | None,
    test_data: Data | None,
    allow_missing: bool,
    keywords: Mapping[str, Any],
) -> Plan:
    """Reads and splits the data. `keywords` holds settings and source options alike."""
    settings, options = _sort_keywords(keywords)
    if idle := [flag(name) for name in settings.changed() if architecture.ignores(name)]:
        log.warning("%s: no effect on %s.", ", ".join(idle), architecture.model)
    if data is None:
        log.info("No --data was given, so this trains on the simulated cohort %s.", DEFAULT_SOURCE)
    cohort, test = read_data(DEFAULT_SOURCE if data is None else data, test_data, options)
    if np.isnan(cohort.series).all():
        raise InputError(
            f"{cohort.origin.source} has no measurement in the window. Check the times and --hours."
        )
    splits = split_cohort(
        cohort,
        None if test is None else Schema.of(cohort).align(test, allow_missing),
        test_share=settings.test_share,
        validation_share=settings.validation_share,
        seed=settings.seed,
    )
    return Plan(architecture, settings, cohort, test, splits, Schema.of(splits.train))


def _sort_keywords(keywords: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    settings, options = ([field.name for field in fields(c)] for c in (Settings, SourceOptions))
    for name in keywords:
        if name not in (*settings, *options):
            raise unknown("setting", name, (*settings, *options))
    return (
        Settings(**{name: keywords[name] for name in settings if name in keywords}),
        {name: keywords[name] for name in options if keywords.get(name) is not None},
    )


def read_data(
    data: Data, test_data: Data | None, options: Mapping[str, Any]
) -> tuple[Cohort, Cohort | None]:
    """Gives each source the options that it takes. The test data follows the training data."""
    first = data if isinstance(data, Cohort) else Source.parse(data)
    second = test_data if isinstance(test_data, Cohort | None) else Source.parse(test_data)
    for_test = {
        k: v for k, v in options.items() if isinstance(second, Source) and k in second.defaults
    }
    if isinstance(first, Source):
        first = first.load(
            {k: v for k, v in options.items() if k in first.defaults or k not in for_test}
        )
    elif idle := options.keys() - for_test.keys():
        raise InputError(f"{', '.join(idle)}: options are for a source, not for a Cohort.")
    if isinstance(second, Source):
        second = second.load(for_test, like={**first.origin.options, **first.window})
    return first, second
