"""Terms that someone has listed. Only their weights are fitted."""

from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.candidates import associations
from clinzoo.concepts.derived import formulas_of
from clinzoo.concepts.objective import Objective
from clinzoo.concepts.selection import faulty, varies
from clinzoo.concepts.sparse import SparseModel
from clinzoo.concepts.term_model import TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.recipes.job import Fitted, Job, with_validation_cases
from clinzoo.recipes.search import new_search, term_fit
from clinzoo.recipes.stages import under_any_head
from clinzoo.recipes.term_logs import log_concepts, log_windows
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log, stage


def with_given_terms(job: Job, given: pd.DataFrame, has_concepts: bool) -> Fitted:
    """Fits to the same targets as a search would. A term with a `weight` keeps it."""
    return under_any_head(
        job, lambda own: with_validation_cases(own, partial(_fit, given, has_concepts))
    )


def _fit(
    given: pd.DataFrame, has_concepts: bool, job: Job, train: Cohort, held_out: Cohort | None
) -> Fitted:
    with stage(f"Refitting on {len(train):,} cases"), threadpool_limits(1):
        search = new_search(job, train)
        calculator = Calculator(job.schema, train, job.settings.log_scales, formulas_of(given))
        features = calculator.features(given)
        if len(constant := given["description"][~varies(features.values)]):
            raise InputError(
                f"{listing(constant)} is the same for every training case. Change or delete it."
            )
        concept, names = pd.factorize(given["concept"])
        places = np.column_stack([np.arange(len(concept)), concept])
        # A term that could break its sign with either weight is the editor's own choice.
        signs = np.nan_to_num(search.constraints.signs_of(given, calculator.schema))
        if search.constraints.plausible:
            signs = np.where(signs, signs, associations(features.values, train.label))
        typed = given["weight"].to_numpy()
        kernel = np.zeros((len(places), len(names)))
        kernel[*places.T] = np.where(np.isnan(typed), np.where(signs < 0, -1e-3, 1e-3), typed)
        # Correlation goes unpenalised: whoever moves a term means it to count there.
        balanced = has_concepts and search.balanced
        objective = Objective(
            features.values, search.targets, job.settings.refit_ridge, balanced, signs=signs
        )
        at = objective.refit(SparseModel.of(kernel, has_concepts), held=places[~np.isnan(typed)])
    if len(idle := given["description"][faulty(at)]):
        log.warning(
            "%s: the data would give this the sign that it may not have, so it has no effect. "
            "Type a weight for it, or delete it.",
            listing(idle),
        )
    terms = TermModel.of(at.model, features.table, list(names))
    # Calibrating a linear model would change the weights that were typed.
    if has_concepts:
        terms = terms.calibrated(*search.calibration(at.logits))
    log_windows(job.journal, features.table, [], start=1)
    log_concepts(job.journal, 1, at.model, features.values)
    return term_fit(job, terms, len(train))
