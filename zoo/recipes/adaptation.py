"""Training a finished model further on new data. It keeps its terms, or its layers."""

from dataclasses import replace

import keras
import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.derived import formulas_of, with_derived
from clinzoo.concepts.objective import Objective
from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.inputs import CONTEXT
from clinzoo.models import ZooModel
from clinzoo.models.building import headed
from clinzoo.models.terms import term_scores
from clinzoo.recipes.descent import descend, finished
from clinzoo.recipes.job import Fitted, Job, with_validation_cases
from clinzoo.recipes.search import term_fit
from clinzoo.recipes.stages import under_any_head
from clinzoo.recipes.term_logs import log_concepts, log_windows
from clinzoo.registry import HEADS
from clinzoo.runtime.progress import stage
from clinzoo.settings.terms import TermSettings

# The ridges towards the old weights that cross-validation chooses among. At the largest, little
# but the intercept moves.
_RIDGES = (10, 30, 100, 300, 1000)
_FOLDS = 5
# With a few hundred cases that choice is noisy. So a ridge must gain this much summed log-loss for
# each squared factor of ten that it lies from the one that suited PhysioNet 2012's ICUs best.
_USUAL_RIDGE, _DOUBT = 160, 4.0


def by_adaptation(job: Job) -> Fitted:
    """Refits a term model's weights near their old values. Any other model goes on by gradient.

    A card keeps its points, and gets a new table from points to risk.
    """
    assert job.start
    terms = job.start.terms
    if terms and terms.is_card and job.architecture.head == "risk":
        return with_validation_cases(
            job, lambda own, train, _: by_recalibration(replace(own, train=train))
        )
    if terms and terms.risk_bias is not None and not terms.is_card:
        return under_any_head(job, lambda own: with_validation_cases(own, _adapted_terms))
    model = revived(job)
    return replace(finished(model, job, descend(model, job).table()), terms=terms)


def by_recalibration(job: Job) -> Fitted:
    """Changes only the scale of a classifier's logit, and of a risk model its intercept too."""
    assert job.start
    model = revived(job)
    scaling = model.calibrate(job.train)
    return Fitted(model, job.start.terms and job.start.terms.calibrated(*scaling))


def revived(job: Job) -> ZooModel:
    """Returns the job's start, which a run stores without its loss, as a model that can train."""
    assert job.start
    stored = job.start.model
    layers = {layer.name: layer for layer in stored.layers}
    names = HEADS[job.architecture.head].model_class().first_layers
    outputs = {"encoding": next(layers[name] for name in names if name in layers).input}
    if "concepts" in stored.output:
        outputs["concepts"] = outputs["encoding"]
    if CONTEXT in layers:
        outputs[CONTEXT] = layers[CONTEXT].output
    if "points" in stored.output:
        outputs["points"] = stored.output["points"]
    encoder = keras.Model(stored.input, outputs, name="encoder")
    # Keras numbers unnamed layers anew in each process, so the new head's could clash with these.
    for operation in encoder.operations:
        if operation.name.rstrip("0123456789").replace("_", "") == type(operation).__name__.lower():
            operation.name = f"stored_{operation.name}"
    model = headed(job.architecture, job.settings, job.train, encoder)
    model.copy_head(stored)
    return model


def _adapted_terms(job: Job, train: Cohort, held_out: Cohort | None) -> Fitted:
    assert job.start and job.start.terms
    stored, old = job.start.model, job.start.terms
    table, prior = old.features(), old.sparse()
    with stage(f"Adapting {len(table)} terms to {len(train):,} cases"), threadpool_limits(1):
        values = term_scores(stored, train)
        signs = _kept_signs(job, table)
        objectives = [Objective(values, train.label, r, signs=signs, prior=prior) for r in _RIDGES]
        losses = [_held_out_loss(objective, train, job.settings.seed) for objective in objectives]
        doubts = _DOUBT * np.log10(np.divide(_RIDGES, _USUAL_RIDGE)) ** 2
        best = int(np.argmin(len(train) * np.array(losses) + doubts))
        model = objectives[best].refit(prior).model
    log_windows(job.journal, table, [], start=1)
    log_concepts(job.journal, 1, model, values)
    fitted = term_fit(job, TermModel.of(model, table, old.names), len(train))
    tried = pd.DataFrame({"ridge": _RIDGES, "log_loss": losses})
    return replace(fitted, tables={"adaptation": tried.assign(chosen=tried.index == best)})


def _kept_signs(job: Job, terms: pd.DataFrame) -> Floats:
    """A weight keeps its sign where the user or the knowledge table has given one."""
    settings = job.settings.of(job.architecture.encoder_part(job.settings.recipe))
    assert isinstance(settings, TermSettings)
    schema = with_derived(job.schema, formulas_of(terms))
    return np.nan_to_num(Constraints.of(settings, job.schema).signs_of(terms, schema))


def _held_out_loss(objective: Objective, train: Cohort, seed: int) -> float:
    """Returns the mean log-loss of the cases, each under a refit to other patients."""
    assert objective.prior
    folds = GroupKFold(min(_FOLDS, len(set(train.patients))), shuffle=True, random_state=seed)
    logits: Floats = np.zeros(len(train))
    for inside, outside in folds.split(logits, groups=train.patients):
        part = replace(objective, features=objective.features[inside], targets=train.label[inside])
        logits[outside] = part.refit(objective.prior).model.logits(objective.features[outside])
    return float(np.mean(np.logaddexp(0, logits) - train.label * logits))
