"""The recipes `gradient` and `paper`: learn every summary's window, harden, keep a few terms."""

from dataclasses import dataclass, replace

import keras
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.calculator import Calculator, Features
from clinzoo.concepts.objective import Objective
from clinzoo.concepts.selection import METHODS, Problem, heaviest, selection_curve, varies
from clinzoo.concepts.sparse import Floats, Readout, SparseModel
from clinzoo.concepts.teacher import teacher_targets
from clinzoo.concepts.term_model import TermModel
from clinzoo.concepts.windows import every_term, hardened, learned
from clinzoo.evaluation.calibration import platt_scaling
from clinzoo.layers import AnnealWindows
from clinzoo.models import ZooModel
from clinzoo.models.building import built
from clinzoo.models.terms import summary_layer, term_scores
from clinzoo.recipes.descent import descend
from clinzoo.recipes.job import Fitted, Job
from clinzoo.recipes.search import term_fit
from clinzoo.recipes.term_logs import log_concepts, log_windows
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import stage
from clinzoo.settings.terms import GradientSettings


@dataclass(frozen=True)
class DenseFit:
    """The trained model of every term, made ready for selection.

    Attributes:
        calculator: Computes terms for other cases.
        features: Every term, hardened.
        problem: What to select from.
        history: One row an epoch.
        trace: Every term's window and threshold after each epoch.
    """

    calculator: Calculator
    features: Features
    problem: Problem
    history: pd.DataFrame
    trace: list[Floats]

    def path(self, method: str) -> list[SparseModel]:
        """Returns the models of 1, 2, 3, ... terms that a method selects."""
        return [at.model for at in METHODS[method](self.problem)]


def by_gradient(job: Job) -> Fitted:
    """Trains the dense model, selects terms from it, and calibrates on the validation split."""
    dense = fit_dense(job, built(job.architecture, job.settings, job.train))
    features, method = dense.features, job.settings.selection
    # The matrices are small, so more threads only wait for each other.
    with stage("Selecting terms"), threadpool_limits(1):
        other = "greedy" if method == "weight" else "weight"
        paths = {name: dense.path(name) for name in (method, other)}
        held_out = dense.calculator.values(features.table, job.validation)
        splits = (features.values, job.train.label), (held_out, job.validation.label)
        curve = pd.concat(selection_curve(name, path, *splits) for name, path in paths.items())
    model = paths[method][-1].tidied()

    rows = model.terms()[:, 0]
    log_windows(job.journal, features.table.iloc[rows], [t[rows] for t in dense.trace], start=1)
    log_concepts(job.journal, len(dense.trace) + 1, model, features.values)

    scaling = platt_scaling(job.validation.label, model.logits(held_out))
    terms = TermModel.of(model, features.table).calibrated(*scaling)
    tables = {"history": dense.history, "selection": curve}
    return replace(term_fit(job, terms, len(job.train)), tables=tables)


def fit_dense(job: Job, model: ZooModel) -> DenseFit:
    """Trains a model of every term while its windows sharpen, and then hardens them."""
    settings = job.settings.of(job.architecture.encoder_part(job.settings.recipe))
    assert isinstance(settings, GradientSettings)
    terms, summary = every_term(job.schema, settings), summary_layer(model)
    warmup = min(settings.anneal_epochs, settings.epochs - 1) if summary else 0
    checkpoint = descend(
        model,
        job,
        callbacks=[AnnealWindows(summary, warmup)] if summary else [],
        warmup=warmup,
        snapshot=lambda: learned(summary, terms),
    )
    with stage("Hardening the windows"), threadpool_limits(1):
        calculator = Calculator(job.schema, job.train, settings.log_scales)
        features = calculator.features(hardened(summary, terms, calculator))
        # The windows have moved since the terms were scaled, and a weight is per deviation.
        dense = _weights_of(model).moved(term_scores(model, job.train), features.values)
        problem = _problem(job, settings, dense.tidied(), features)
    return DenseFit(calculator, features, problem, checkpoint.table(), checkpoint.snapshots)


def _weights_of(model: ZooModel) -> SparseModel:
    kernel, bias = (np.asarray(w, float) for w in model.get_layer("logit").get_weights())
    readout = Readout(kernel[:, 0], float(bias[0]))
    if "concepts" not in model.output:
        return SparseModel.linear(readout)
    bottleneck = model.get_layer("concepts")
    kernel = keras.ops.convert_to_numpy(bottleneck.active_kernel).astype(float)
    return SparseModel(kernel, bottleneck.bias.numpy().astype(float), readout, squashed=True)


def _problem(
    job: Job, settings: GradientSettings, dense: SparseModel, features: Features
) -> Problem:
    train = job.train
    terms = settings.most_terms(dense.concepts if dense.squashed else 0)
    pool = heaviest(dense, varies(features.values), terms)
    if not len(pool):
        raise InputError(f"The cases of {train.origin.source} are all alike. Check its values.")
    targets, _ = teacher_targets(features, train, settings.teacher_share, job.settings.seed)
    # The paper has neither a prior on the concepts' weights nor a term kept for each concept.
    aided = not settings.as_in_paper
    objective = Objective(features.values, targets, settings.refit_ridge, steadies_concepts=aided)
    return Problem(
        objective, train.label, dense, pool, terms, head_only=not aided, fills_concepts=aided
    )
