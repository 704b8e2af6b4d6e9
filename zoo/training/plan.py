"""What a run will do, settled and checked before TensorFlow is imported."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from clinzoo.architecture import Architecture
from clinzoo.comparators.choice import Kind, chosen_comparators
from clinzoo.comparators.columns import column_named, without_columns
from clinzoo.concepts.constraints import Constraints
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.expert import with_simulated_expert
from clinzoo.datasets.leaks import leak_warnings
from clinzoo.datasets.names import name_key
from clinzoo.datasets.registry import Data
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.split_by import SplitBy
from clinzoo.datasets.splits import Splits, check_labels, hold_out, split_cohort
from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.deferral import measurable_groups
from clinzoo.evaluation.opinions import check_raters, usual_threshold
from clinzoo.registry import HEADS
from clinzoo.runs.run import Run
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import log
from clinzoo.runtime.startup import import_tensorflow
from clinzoo.settings import Settings
from clinzoo.settings.heads import OpinionSettings
from clinzoo.settings.terms import ConceptSearchSettings
from clinzoo.training.inheritance import inherited_settings
from clinzoo.training.keys import data_key, key_of
from clinzoo.training.request import read_request, split_rule
from clinzoo.training.rolling import rolling_settings, shifted, with_alert_policy
from clinzoo.training.sampling import Sampling

if TYPE_CHECKING:
    from clinzoo.recipes.job import Fitted, Job


@dataclass(frozen=True)
class Plan:
    """The model, its settings, the data as given, and the splits in the schema's order.

    `start` is the run that the model goes on from, if there is one. `split_check` is what
    `SplitBy.check` found, if the test split was set aside by time or by a column.
    """

    architecture: Architecture
    settings: Settings
    data: Cohort
    test_data: Cohort | None
    splits: Splits
    schema: Schema
    start: Run | None = None
    split_check: Mapping[str, Any] | None = None

    def key(self) -> str:
        """Returns eight hex digits, the same for plans that train the same model."""
        data = [data_key(cohort) for cohort in self.splits.named().values()]
        return key_of(self.settings, self.architecture, data)[:8]

    def development(self) -> Cohort:
        """Returns the training and the validation cases together, in the data's order."""
        ids = np.concatenate([self.splits.train.ids, self.splits.validation.ids])
        cases = self.data.take(np.isin(self.data.ids, ids))
        return self.schema.align(cases, allow_missing=True, quietly=True)

    def as_read(self, split: str) -> Cohort:
        """Returns the cases of a split with all the columns that the data has."""
        whole = self.test_data if split == "test" and self.test_data is not None else self.data
        return whole.take(pd.Index(whole.ids).get_indexer(getattr(self.splits, split).ids))

    def comparators(self) -> dict[str, Kind]:
        """Returns what is tested beside the model."""
        return chosen_comparators(self.settings.compare, self.data)

    @property
    def sampling(self) -> Sampling | None:
        """How the steps of whole stays are drawn for fitting, if the model is rolling."""
        if not isinstance(self.splits.train, WholeStays):
            return None
        return Sampling.of(self.splits.train, self.settings.sample_steps, self.settings.seed)

    def fitted_cases(self) -> list[Cohort]:
        """Returns the training and the validation cases. Of whole stays, those are some windows."""
        parts, sampling = (self.splits.train, self.splits.validation), self.sampling
        return [sampling.windows(p) if sampling and isinstance(p, WholeStays) else p for p in parts]

    def finished(self, fitted: "Fitted") -> "Fitted":
        """Corrects a rolling model's risks for the sampling of its steps, and sets its alerts."""
        if not (self.sampling and isinstance(self.splits.validation, WholeStays)):
            return fitted
        fitted = replace(fitted, terms=shifted(fitted.model, fitted.terms, self.sampling.offset))
        return with_alert_policy(fitted, self.splits.validation, self.settings)

    def job(self, **arguments: Any) -> "Job":
        """Returns all that a recipe may know, which is everything but the test split.

        What the recipe returns is to go through `finished`.
        """
        import_tensorflow()
        from clinzoo.recipes.job import Job, Start

        start = None
        if self.start:
            # Training changes this copy, and the run's own model stays as it is to compare with.
            start = Start(Run(self.start).model, self.start.term_model)
            if self.sampling:
                start = Start(start.model, shifted(*start, -self.sampling.offset))
        train, validation = self.fitted_cases()
        return Job(
            architecture=self.architecture,
            settings=self.settings,
            schema=self.schema,
            train=train,
            validation=validation,
            calibration=self.splits.calibration,
            development=self.development,
            start=start,
            **arguments,
        )


def make_plan(
    model: str | None,
    encoder: str | None,
    data: Data | None,
    test_data: Data | None,
    allow_missing: bool,
    keywords: Mapping[str, Any],
) -> Plan:
    """Reads and splits the data. `keywords` holds settings and source options alike."""
    return plan_for(*read_request(model, encoder, data, test_data, keywords), allow_missing)


def plan_for(
    architecture: Architecture,
    given: Settings,
    cohort: Cohort,
    test: Cohort | None,
    allow_missing: bool = False,
    sets_test_aside: bool = True,
) -> Plan:
    """Splits cohorts that are already read, and checks that they can train the model.

    Without `sets_test_aside`, the test split is empty.
    """
    start = Run(given.init_from) if given.init_from else None
    settings = architecture.completed(inherited_settings(start, given) if start else given)
    settings = rolling_settings(architecture, settings, cohort)
    _check_measured(cohort)
    rule = split_rule(settings, test)
    if rule and not sets_test_aside:
        raise InputError(
            "split_by makes a test split, and here that is yours to make. Leave it out."
        )
    cases = cases_for(start, _features(cohort, test, settings, start), rule, allow_missing)
    tested = None
    if rule:
        cases, tested = rule.set_aside(cases)
    if test is not None:
        tested = (start or Schema.of(cases)).align(test, allow_missing)
    splits = _split(cases, tested, settings, sets_test_aside)
    schema = start.schema if start else Schema.of(splits.train)

    for warning in leak_warnings(splits.train):
        log.warning("%s", warning)
    head = HEADS[architecture.head]
    if head.raters:
        settings = _for_raters(architecture, settings, splits)
    head.check_targets(architecture.model, splits.train)
    if settings.max_missed is not None and len(schema.class_names) != 2:
        raise InputError("--max-missed needs two classes. Name the positive one with --positive.")
    if settings.fairness:
        measurable_groups(splits.train)
    if settings.recipe:
        Constraints.of(settings.of(ConceptSearchSettings), schema)
    split_check = rule.check(splits, cohort) if rule else None
    return Plan(architecture, settings, cohort, test, splits, schema, start, split_check)


def cases_for(
    start: Run | None, cohort: Cohort, rule: SplitBy | None, allow_missing: bool
) -> Cohort:
    """Returns the cases without the column to split by, and with the inputs of any earlier run."""
    if rule and start and not rule.is_time:
        read = start.schema.static_names if start.used is None else start.used
        if name_key(rule.by) in map(name_key, read):
            raise InputError(
                f"The model of {start.folder} reads {rule.by!r}, and a column to split by is no "
                "feature. Split by another, or train a new model."
            )
    cases = rule.without_feature(cohort) if rule else cohort
    return start.align(cases, allow_missing) if start else cases


def _features(cohort: Cohort, test: Cohort | None, settings: Settings, start: Run | None) -> Cohort:
    """Returns the cohort with only what a new model may read, after checking any comparators."""
    kinds = chosen_comparators(settings.compare, cohort)
    if test is not None and settings.compare:
        chosen_comparators(settings.compare, test)
        if any(kind == "column" and not column_named(n, test) for n, kind in kinds.items()):
            raise InputError("A column of --compare must be in --test-data too. Add it there.")
    if start:
        return cohort
    cohort = without_columns(cohort, settings.compare)
    return replace(cohort, has_clock=settings.clock) if isinstance(cohort, WholeStays) else cohort


def _check_measured(cohort: Cohort) -> None:
    values = cohort.static if cohort.is_table else cohort.series
    if cohort.images is None and np.isnan(values).all():
        raise InputError(
            f"{cohort.origin.source} has no measurement to learn from. Check it, and any --hours."
        )


def _split(cohort: Cohort, test: Cohort | None, settings: Settings, has_test: bool) -> Splits:
    share, seed = settings.validation_share, settings.seed
    if has_test:
        splits = split_cohort(
            cohort, test, test_share=settings.test_share, validation_share=share, seed=seed
        )
    else:
        check_labels(cohort)
        splits = Splits(*hold_out(cohort, share, seed), cohort.take(slice(0)))
    if (settings.budget, settings.max_error, settings.max_missed) != (None, None, None):
        train, calibration = hold_out(splits.train, settings.calibration_share, settings.seed)
        splits = replace(splits, train=train, calibration=calibration)
    if not settings.simulate_expert:
        return splits
    if cohort.expert is not None:
        raise InputError(
            f"{cohort.origin.source} has an expert of its own. Leave out --simulate-expert."
        )
    return with_simulated_answers(splits, settings.expert_accuracy)


def with_simulated_answers(splits: Splits, accuracy: float) -> Splits:
    """Returns the splits with the answers of one simulated expert."""
    parts = splits.named().items()
    return Splits(**{name: with_simulated_expert(c, splits.train, accuracy) for name, c in parts})


def _for_raters(architecture: Architecture, settings: Settings, splits: Splits) -> Settings:
    """Checks the grades, and settles the threshold, so that later data is judged by the same."""
    if architecture.head == "uvc" and "r" in settings.variant:
        raise InputError("uvc has no regression to add. Use --variant e2e, c, p or pc.")
    usual = usual_threshold(splits.train, settings.measure)
    settings = settings.but(uncertainty_threshold=settings.uncertainty_threshold or usual)
    check_raters(splits, settings.of(OpinionSettings))
    return settings
