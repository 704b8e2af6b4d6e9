"""What a recipe is given, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import keras
import pandas as pd

from clinzoo.architecture import Architecture
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import apply
from clinzoo.models import ZooModel
from clinzoo.models.risk import with_alert
from clinzoo.registry import RECIPES
from clinzoo.settings import Settings


class Journal:
    """Where a recipe reports how it goes. This one keeps nothing; a run's writes to TensorBoard."""

    def checkpoint(self, name: str) -> Path | None:
        """Returns the file in which a descent may keep its state, and from which it resumes."""
        return None

    def log(self, step: int, logs: Mapping[str, float], prefix: str = "") -> None:
        """Takes losses and metrics, named as Keras names them."""

    def watch(self, step: int, values: Mapping[str, Any]) -> None:
        """Takes numbers and arrays that the model has learned, by tag."""


class Start(NamedTuple):
    """A finished model to go on from, as its run stores it."""

    model: keras.Model
    terms: TermModel | None


@dataclass(frozen=True, kw_only=True)
class Job:
    """A model to fit, and its data. The test split is no part of it.

    Attributes:
        architecture: Which model.
        settings: Its completed settings.
        schema: Its inputs.
        train: The cases to fit to.
        validation: The cases for early stopping and calibration.
        calibration: Any cases that set an operating point.
        development: Returns the training and the validation cases together.
        start: Any model to go on from.
        journal: Where to report.
        validate: False skips a fit that serves only to score the validation split.
        is_first_stage: Whether another head is still to be fitted on the encoder. The validation
            cases must then stay out of it.
    """

    architecture: Architecture
    settings: Settings
    schema: Schema
    train: Cohort
    validation: Cohort
    calibration: Cohort | None = None
    development: Callable[[], Cohort]
    start: Start | None = None
    journal: Journal = field(default_factory=Journal)
    validate: bool = True
    is_first_stage: bool = False

    def fit(self) -> "Fitted":
        """Carries out the recipe that the architecture and the settings call for."""
        recipe = resolve_name(
            f"clinzoo.recipes.{RECIPES[self.architecture.fitted_by(self.settings)]}"
        )
        fitted: Fitted = recipe(self)
        return fitted

    def first_stage(self, head: str, **changes: Any) -> "Job":
        """Returns the job of fitting the same encoder under another head."""
        return replace(
            self,
            architecture=replace(self.architecture, head=head),
            settings=self.settings.but(**changes),
            calibration=None,
            is_first_stage=True,
        )


@dataclass(frozen=True)
class Fitted:
    """A finished model, and what describes it.

    Attributes:
        model: The calibrated model.
        terms: The record that it was made from, if its encoder is one of terms.
        tables: How the fit went, by file stem.
        operating_point: What a deferring model promises, or a rolling model's alert policy.
        validation: If the model was fitted to the validation split too, the metrics on that split
            of a trial fit that left it out.
        partnership: What held-out training cases showed of the gain over the better partner.
    """

    model: ZooModel
    terms: TermModel | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    operating_point: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None
    partnership: dict[str, Any] | None = None

    def served(self) -> keras.Model:
        """Returns the model as a run stores it, with any alert threshold."""
        model, threshold = self.model.for_serving(), (self.operating_point or {}).get("threshold")
        return model if threshold is None else with_alert(model, threshold)

    def score(self, job: Job, cohort: Cohort) -> dict[str, Any]:
        """Returns the model's metrics on some cases."""
        terms = self.terms.table(job.schema) if self.terms else None
        scorer = job.architecture.scorer(job.schema, job.settings)
        return scorer.metrics(apply(self.served(), cohort), cohort, terms)


def with_validation_cases(job: Job, fit: Callable[[Job, Cohort, Cohort | None], Fitted]) -> Fitted:
    """Fits a model that needs no early stopping to the validation cases too, where that is allowed.

    A trial fit without them comes first, and gives the validation figures. It leaves out tuning by
    gradient, which takes a third of a fit's time and seldom moves a term.

    Args:
        job: The job.
        fit: Takes a job, the cases to fit to, and any held-out cases to score on the way.
    """
    if job.is_first_stage or not job.settings.use_validation:
        return fit(job, job.train, job.validation)
    if not job.validate:
        return fit(job, job.development(), None)
    untuned = replace(job, journal=Journal(), settings=job.settings.but(tune_epochs=0))
    trial = fit(untuned, job.train, job.validation)
    final = fit(job, job.development(), None)
    renamed = {
        "trial_history" if stem == "history" else stem: t for stem, t in trial.tables.items()
    }
    return replace(
        final, tables=renamed | final.tables, validation=trial.score(job, job.validation)
    )
