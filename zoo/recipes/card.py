"""The points card's recipe: the concept model's teacher and rules, a search, and whole points."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.calculator import Features
from clinzoo.concepts.cancelling import Cancelling
from clinzoo.concepts.candidates import associations
from clinzoo.concepts.card import as_terms, bands_of_steps, lines_of
from clinzoo.concepts.card_search import CardSearch, whole_points
from clinzoo.concepts.card_steps import counts_for, every_line, every_step, is_common
from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.objective import Objective
from clinzoo.concepts.search import Search
from clinzoo.concepts.term_model import Concept, Term, TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.evaluation.metrics import auroc
from clinzoo.inputs import apply
from clinzoo.models.card import card_risk_model, line_values
from clinzoo.recipes.job import Fitted, Job, with_validation_cases
from clinzoo.recipes.search import new_search
from clinzoo.recipes.stages import under_any_head
from clinzoo.runtime.errors import InputError
from clinzoo.runtime.progress import stage
from clinzoo.settings.terms import CARD_LINES


def by_card(job: Job) -> Fitted:
    """Chooses lines and bands, gives them whole points, and fits the table from points to risk."""
    return with_validation_cases(job, _fit)


def with_given_bands(job: Job, bands: pd.DataFrame) -> Fitted:
    """Keeps the bands and their points as they are, and fits only the table from points to risk."""

    def fit(own: Job, train: Cohort, held_out: Cohort | None) -> Fitted:
        with stage(f"Refitting on {len(train):,} cases"), threadpool_limits(1):
            return _calibrated(own, bands, new_search(own, train))

    return under_any_head(job, partial(with_validation_cases, fit=fit))


def _fit(job: Job, train: Cohort, held_out: Cohort | None) -> Fitted:
    with stage(f"Choosing a card's lines on {len(train):,} cases"), threadpool_limits(1):
        search = new_search(job, train)
        steps = candidate_steps(job.schema, train, search.constraints)
        line_of = steps.table["line"].to_numpy()
        objective = Objective(
            steps.values,
            search.targets,
            job.settings.refit_ridge,
            search.balanced,
            signs=np.where(steps.table["side"], 1, associations(steps.values, train.label)),
            cancelling=Cancelling(steps.values) if job.settings.plausible else None,
        )
        path = list(CardSearch(objective, line_of).models(job.settings.terms or CARD_LINES))
        if not path:
            raise InputError(f"No band goes with the outcome in {train.origin.source}. Check it.")
        points = whole_points(path[-1], line_of, job.settings.max_points)
        chosen = steps.table.iloc[path[-1].terms[:, 0]].assign(points=points)
        fitted = _calibrated(job, bands_of_steps(chosen[points != 0]), search)
    history = [
        {"loss": at.loss / len(train), "auroc": float(auroc(train.label, at.logits))} for at in path
    ]
    for step, logs in enumerate(history, 1):
        job.journal.log(step, logs)
    table = pd.DataFrame(history, pd.RangeIndex(1, len(path) + 1, name="epoch")).reset_index()
    return replace(fitted, tables={"history": table})


def candidate_steps(schema: Schema, train: Cohort, constraints: Constraints) -> Features:
    """Returns the steps that keep the rules, and whether each counts for each training case."""
    lines = every_line(schema)
    lines = lines[constraints.allows(lines)]
    values = line_values(lines, schema, train)
    steps = every_step(lines, values, schema)
    terms, sides = as_terms(steps)
    steps = steps[constraints.signs_of(terms, schema) * sides >= 0]
    excess = train.label - train.label.mean()
    is_kept = [
        is_common(counts) and (not (side and constraints.plausible) or excess @ counts > 0)
        for counts, side in zip(counts_for(steps, values), steps["side"], strict=True)
    ]
    steps = steps[np.array(is_kept, bool)].reset_index(drop=True)
    counts = np.array([*counts_for(steps, values)], np.float32).reshape(-1, len(train))
    return Features(steps, counts.T)


def _calibrated(job: Job, bands: pd.DataFrame, search: Search) -> Fitted:
    """Returns the card of these bands, with its line of the most points first."""
    lines = sorted(lines_of(bands), key=lambda line: -line["points"].abs().max())
    rows = pd.concat(lines).assign(weight=lambda table: table["points"]).to_dict("records")
    card = TermModel((Concept("card", tuple(map(Term.of, rows))),), 0.0, is_linear=True)
    points = apply(card_risk_model(card, job.schema), search.calculator.train)["points"]
    if np.ptp(points) == 0:
        raise InputError("Every training case has the same points. Check the bands' ends.")
    # Platt scaling expects something near a logit, whose spread is about 1.
    slope, intercept = search.calibration(points / points.std())
    card = card.calibrated(slope / float(points.std()), intercept)
    return Fitted(card_risk_model(card, job.schema, job.architecture.model), card)
