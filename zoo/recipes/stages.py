"""Recipes in two stages: the encoder is finished under a plain head, and then gets another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.constraints import Constraints
from clinzoo.inputs import apply
from clinzoo.models import ZooModel
from clinzoo.models.building import headed
from clinzoo.models.context import with_context
from clinzoo.recipes.descent import descend, finished
from clinzoo.recipes.em import fit_em
from clinzoo.recipes.job import Fitted, Job
from clinzoo.runtime.progress import stage
from clinzoo.settings.terms import TermSettings
from clinzoo.settings.training import DescentSettings

_HEAD_PENALTIES = {"l2": 1e-4}


def encoder_first(job: Job) -> Fitted:
    """Terms are chosen for their worth to a plain classifier, so they are finished under one."""
    return _second_stage(job, plain_stage(job).fit())


def on_prelogits(job: Job) -> Fitted:
    """Fits a second-opinion head on the frozen encoder of a classifier of grades."""
    return _second_stage(job, job.first_stage("uvc", variant="e2e").fit())


def by_em(job: Job) -> Fitted:
    """Fits a mixture by expectation-maximisation, which needs a fixed encoding."""
    first = plain_stage(job).fit()
    model = on_frozen_encoder(job, first)
    with stage(f"Fitting {model.name}"), threadpool_limits(1):
        encoding = apply(model.get_encoder(), job.train)["encoding"]
        likelihoods = fit_em(
            model.get_layer("mixture"), encoding, job.train.label, iterations=job.settings.epochs
        )
    history = pd.DataFrame({"epoch": range(len(likelihoods)), "loss": np.negative(likelihoods)})
    for step, loss in enumerate(history["loss"], 1):
        job.journal.log(step, {"loss": loss}, "head_")
    return joined(first, finished(model, job, history))


def under_any_head(job: Job, risk_recipe: Callable[[Job], Fitted]) -> Fitted:
    """Carries out a recipe for a risk model, and then fits the job's head if that is another."""
    if job.architecture.head == "risk":
        return risk_recipe(job)
    return _second_stage(job, risk_recipe(plain_stage(job)))


def plain_stage(job: Job) -> Job:
    """Returns the job of fitting the encoder as a plain classifier."""
    return job.first_stage("risk" if len(job.schema.class_names) == 2 else "classes")


def _second_stage(job: Job, first: Fitted) -> Fitted:
    """Trains the job's head by gradient on the encoder of a finished model."""
    model = on_frozen_encoder(job, first)
    history = descend(model, job, job.settings.of(DescentSettings), prefix="head_").table()
    return joined(first, finished(model, job, history))


def on_frozen_encoder(job: Job, first: Fitted) -> ZooModel:
    """Returns the job's head, untrained, on the encoder of a finished model."""
    encoder = first.model.get_encoder()
    if job.architecture.has_context(job.settings):
        forbidden = Constraints.of(job.settings.of(TermSettings), job.schema).forbidden
        encoder = with_context(encoder, job.schema, job.train, forbidden)
    encoder.trainable = False
    model = headed(job.architecture, job.settings, job.train, encoder, _HEAD_PENALTIES)
    if job.start:
        model.copy_head(job.start.model)
    if _has_classifier(model) and (first.terms or job.architecture.head == "combine"):
        # The risk stays the finished model's, which any concepts.csv describes.
        classifier = model.get_layer("logits")
        classifier.set_weights(first.model.get_layer(first.model.first_layers[0]).get_weights())
        classifier.trainable = False
    return model


def _has_classifier(model: ZooModel) -> bool:
    return "logits" in model.first_layers


def joined(first: Fitted, second: Fitted) -> Fitted:
    """Returns the second stage's result with the terms and tables of the first."""
    terms = first.terms
    if terms and not _has_classifier(second.model):
        terms = replace(terms, risk_bias=None)
    tables = {
        "encoder_history" if stem == "history" else stem: t for stem, t in first.tables.items()
    }
    return replace(second, terms=terms, tables=tables | second.tables)
