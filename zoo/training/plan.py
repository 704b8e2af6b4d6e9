"""What a run will do, settled and checked before TensorFlow is imported."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from clinzoo.concepts.constraints import Constraints
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError, flag, unknown
from clinzoo.datasets.expert import with_simulated_expert
from clinzoo.datasets.options import SourceOptions
from clinzoo.datasets.progress import log
from clinzoo.datasets.registry import Source
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.splits import Splits, hold_out, split_cohort
from clinzoo.evaluation.deferral import measurable_groups
from clinzoo.evaluation.opinions import check_raters, usual_threshold
from clinzoo.registry import HEADS, Architecture, needs_raters, simulated_source
from clinzoo.settings import Settings

Data = Cohort | str | Path


@dataclass(frozen=True)
class Plan:
    """The model, its settings, the data as given, and the splits in the schema's order."""

    architecture: Architecture
    settings: Settings
    data: Cohort
    test_data: Cohort | None
    splits: Splits
    schema: Schema

    def key(self) -> str:
        """Returns eight hex digits, the same for plans that train the same model."""
        data = [cohort.fingerprint() for cohort in self.splits.named().values()]
        said = version("clinzoo"), self.architecture, self.settings, data
        return hashlib.sha256(repr(said).encode()).hexdigest()[:8]

    def development(self) -> Cohort:
        """Returns the training and the validation cases together, in the data's order."""
        ids = np.concatenate([self.splits.train.ids, self.splits.validation.ids])
        return self.schema.align(self.data.take(np.isin(self.data.ids, ids)), quietly=True)

    def settings_in_use(self) -> dict[str, Any]:
        settings, recipe = asdict(self.settings), self.settings.recipe
        return {k: v for k, v in settings.items() if not self.architecture.ignores(k, recipe)}


def make_plan(
    model: str,
    encoder: str | None,
    data: Data | None,
    test_data: Data | None,
    allow_missing: bool,
    keywords: Mapping[str, Any],
) -> Plan:
    """Reads and splits the data. `keywords` holds settings and source options alike."""
    return plan_for(*read_request(model, encoder, data, test_data, keywords), allow_missing)


def read_request(
    model: str,
    encoder: str | None,
    data: Data | None,
    test_data: Data | None,
    keywords: Mapping[str, Any],
) -> tuple[Architecture, Settings, Cohort, Cohort | None]:
    """Returns what `plan_for` takes."""
    settings, options = sort_keywords(keywords)
    built_in = data is None
    if data is None:
        data = simulated_source(model, encoder)
        log.info("No --data was given, so this trains on the simulated cohort %s.", data)
    cohort, test = read_data(data, test_data, options, {"blur": needs_raters(model)})
    architecture = Architecture.choose(model, encoder, cohort)
    settings = without_idle(settings, architecture)
    if built_in and HEADS[architecture.head].expert and cohort.expert is None:
        settings = replace(settings, simulate_expert=True)
    return architecture, settings, cohort, test


def without_idle(settings: Settings, architecture: Architecture) -> Settings:
    """Warns of the settings that the model does not read, and takes them back."""
    recipe = architecture.recipe(settings)
    if idle := [name for name in settings.changed() if architecture.ignores(name, recipe)]:
        parts = f"the recipe {recipe}" if recipe else architecture.encoder
        log.warning(
            "%s: no effect on %s with %s.", ", ".join(map(flag, idle)), architecture.model, parts
        )
    return replace(settings, **{name: getattr(Settings(), name) for name in idle})


def plan_for(
    architecture: Architecture,
    settings: Settings,
    cohort: Cohort,
    test: Cohort | None,
    allow_missing: bool = False,
) -> Plan:
    """Splits cohorts that are already read, and checks that they can train the model."""
    source = cohort.origin.source
    if (
        cohort.images is None
        and np.isnan(cohort.static if cohort.is_table else cohort.series).all()
    ):
        raise InputError(f"{source} has no measurement to learn from. Check it, and any --hours.")
    splits = split_cohort(
        cohort,
        None if test is None else Schema.of(cohort).align(test, allow_missing),
        test_share=settings.test_share,
        validation_share=settings.validation_share,
        seed=settings.seed,
    )
    if settings.budget is not None or settings.max_error is not None:
        train, calibration = hold_out(splits.train, settings.calibration_share, settings.seed)
        splits = replace(splits, train=train, calibration=calibration)
    if settings.simulate_expert:
        if cohort.expert is not None:
            raise InputError(f"{source} has an expert of its own. Leave out --simulate-expert.")
        parts = splits.named().items()
        splits = Splits(
            **{
                n: with_simulated_expert(c, splits.train, settings.expert_accuracy)
                for n, c in parts
            }
        )
    answers = splits.train.expert
    if HEADS[architecture.head].expert and (answers is None or np.isnan(answers).all()):
        raise InputError(
            f"{architecture.model} learns from an expert's answers, and the training cases of "
            f"{source} have none. Name their column with --expert-column, try --simulate-expert, "
            "or use --model reject, which needs no expert."
        )
    if HEADS[architecture.head].raters:
        settings = _for_raters(architecture, settings, splits)
    if settings.fairness:
        measurable_groups(splits.train)
    settings, schema = architecture.completed(settings), Schema.of(splits.train)
    if settings.recipe:
        Constraints.of(settings, schema)
    return Plan(architecture, settings, cohort, test, splits, schema)


def _for_raters(architecture: Architecture, settings: Settings, splits: Splits) -> Settings:
    """Checks the grades, and settles the threshold, so that later data is judged by the same."""
    if architecture.head == "uvc" and "r" in settings.variant:
        raise InputError("uvc has no regression to add. Use --variant e2e, c, p or pc.")
    usual = usual_threshold(splits.train, settings.measure)
    settings = replace(settings, uncertainty_threshold=settings.uncertainty_threshold or usual)
    check_raters(splits, settings)
    return settings


def sort_keywords(keywords: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """Returns the settings and the source options among a function's keywords."""
    settings, options = ([field.name for field in fields(c)] for c in (Settings, SourceOptions))
    for name in keywords:
        if name not in (*settings, *options):
            raise unknown("setting", name, (*settings, *options))
    return (
        Settings(**{name: keywords[name] for name in settings if name in keywords}),
        {name: keywords[name] for name in options if keywords.get(name) is not None},
    )


def read_data(
    data: Data,
    test_data: Data | None,
    options: Mapping[str, Any],
    usual: Mapping[str, Any] | None = None,
) -> tuple[Cohort, Cohort | None]:
    """Gives each source the options that it takes, and else any `usual` ones that it knows.

    The test data follows the training data.
    """
    first = data if isinstance(data, Cohort) else Source.parse(data)
    second = test_data if isinstance(test_data, Cohort | None) else Source.parse(test_data)
    for_test = {
        k: v for k, v in options.items() if isinstance(second, Source) and k in second.defaults
    }
    if isinstance(first, Source):
        first = first.load(
            {k: v for k, v in options.items() if k in first.defaults or k not in for_test}, usual
        )
    elif idle := options.keys() - for_test.keys():
        raise InputError(f"{', '.join(idle)}: options are for a source, not for a Cohort.")
    if isinstance(second, Source):
        second = second.load(
            for_test, like={**(usual or {}), **first.origin.options, **first.window}
        )
    return first, second
