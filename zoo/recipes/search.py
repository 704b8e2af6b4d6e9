"""The concept model's default recipe: a search finds terms, and gradient descent tunes them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.calculator import Features
from clinzoo.concepts.firmness import firmness
from clinzoo.concepts.objective import Expansion
from clinzoo.concepts.search import Search
from clinzoo.concepts.selection import by_weight, selection_curve
from clinzoo.concepts.sparse import SparseModel
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.metrics import auroc
from clinzoo.models.terms import term_risk_model
from clinzoo.recipes.job import Fitted, Job, with_validation_cases
from clinzoo.recipes.term_logs import log_concepts, log_windows
from clinzoo.recipes.tuning import tuned
from clinzoo.runtime.progress import log, stage
from clinzoo.settings.terms import ConceptSearchSettings, ConceptSettings


def by_search(job: Job) -> Fitted:
    """Selects terms from a grid, tunes their windows and thresholds, hardens and calibrates."""
    return with_validation_cases(job, _fit)


def new_search(job: Job, train: Cohort) -> Search:
    """Computes the candidates and the teacher's targets."""
    settings = job.settings.of(ConceptSearchSettings)
    return Search(job.schema, settings, train, job.settings.class_weights, job.settings.seed)


def term_fit(job: Job, terms: TermModel, cases: int, max_correlation: float = 1.0) -> Fitted:
    """Returns a finished record with its Keras model, whose regularizers are those of the fit."""
    ridge = job.settings.refit_ridge / (2 * cases)
    model = term_risk_model(terms, job.schema, ridge, max_correlation, name=job.architecture.model)
    return Fitted(model, terms)


def _fit(job: Job, train: Cohort, held_out: Cohort | None) -> Fitted:
    has_concepts = issubclass(job.architecture.encoder_part("search"), ConceptSettings)
    # The matrices are small, so more threads only wait for each other.
    with stage(f"Selecting terms on {len(train):,} cases"), threadpool_limits(1):
        search = new_search(job, train)
        problem = search.problem(job.settings.concepts if has_concepts else 0)
        path = [(at.model, _logs(at, train)) for at in search.steps(problem)]
        models = [model.padded(len(search.features.table)) for model, _ in path]
        history: list[dict[str, Any]] = [{"stage": "search", **logs} for _, logs in path]
        tables = {}
        if held_out is not None:
            others = [at.model.padded(len(search.features.table)) for at in by_weight(problem)]
            tables["selection"], scores = _review(search, models, others, held_out)
            history = [row | {"val_auroc": s} for row, s in zip(history, scores, strict=True)]

    if held_out is None or not job.settings.use_validation:
        _warn_of_habits(search)
    found = models[-1] if search.names else models[-1].tidied()
    rows = found.terms()[:, 0]
    tuning = tuned(job, search, search.features.take(rows), found.on(rows))
    features, at = tuning.features, tuning.at
    history += [{"stage": "gradient", **logs} for logs in tuning.history]
    history.append({"stage": "hardened", **_logs(at, train)})
    if held_out is not None:
        history[-1]["val_auroc"] = _auroc(search, features, at.model, held_out)

    for step, row in enumerate(history, 1):
        job.journal.log(step, {name: value for name, value in row.items() if name != "stage"})
    log_windows(job.journal, features.table, tuning.trace, start=len(path))
    log_concepts(job.journal, len(history), at.model, features.values)

    with threadpool_limits(1):
        pool = search.candidates
        shares = firmness(features, at, pool.features, pool.signs, train, job.settings.seed)
    terms = TermModel.of(at.model, features.table.assign(firmness=shares), search.names)
    terms = terms.calibrated(*search.calibration(at.logits))
    tables["history"] = pd.DataFrame([{"epoch": n, **row} for n, row in enumerate(history, 1)])
    return replace(term_fit(job, terms, len(train), search.settings.max_correlation), tables=tables)


def _warn_of_habits(search: Search) -> None:
    most = search.settings.max_habit_share
    if search.free_habit_share > 2 * most:
        log.warning(
            "When and how often things were measured says much here, and would hold %.0f%% of the "
            "model's weight. It is held to at most %.0f%%, because it differs between hospitals. "
            "--max-habit-share 1 may predict better at this one.",
            *(100 * search.free_habit_share, 100 * most),
        )


def _logs(at: Expansion, train: Cohort) -> dict[str, float]:
    """Returns what Keras would log of an epoch."""
    means = {name: value / len(train) for name, value in at.parts.items()}
    return {"loss": sum(means.values()), **means, "auroc": float(auroc(train.label, at.logits))}


def _auroc(search: Search, features: Features, model: SparseModel, cohort: Cohort) -> float:
    values = search.calculator.values(features.table, cohort)
    return float(auroc(cohort.label, model.logits(values)))


def _review(
    search: Search, path: Sequence[SparseModel], others: Sequence[SparseModel], held_out: Cohort
) -> tuple[pd.DataFrame, list[float]]:
    """Returns the rows of selection.csv, and the held-out AUROC of each model on the way.

    `others` are the models that selection by weight would have given.
    """
    used = np.unique(np.concatenate([model.terms()[:, 0] for model in (*path, *others)]))
    features = search.features.take(used)
    values = search.calculator.values(features.table, held_out)
    splits = (features.values, search.labels), (values, held_out.label)
    curves = [
        selection_curve(name, [model.on(used) for model in models], *splits)
        for name, models in (("greedy", path), ("weight", others))
    ]
    scores = [float(auroc(held_out.label, model.on(used).logits(values))) for model in path]
    return pd.concat(curves), scores
