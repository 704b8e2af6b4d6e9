"""Gradient descent on the terms that a search has found, and hardening what it learns."""

from typing import NamedTuple

import keras
import numpy as np
import pandas as pd
from scipy.special import logit
from threadpoolctl import threadpool_limits

from clinzoo.concepts.calculator import Features
from clinzoo.concepts.objective import Expansion
from clinzoo.concepts.search import Search
from clinzoo.concepts.selection import LEAST_GAIN, faulty
from clinzoo.concepts.sparse import Floats, SparseModel
from clinzoo.concepts.term_model import TermModel
from clinzoo.concepts.vocabulary import KEYS
from clinzoo.concepts.windows import LEARNED, hardened, learned
from clinzoo.layers import AnnealWindows
from clinzoo.models.terms import term_risk_model
from clinzoo.recipes.descent import compile_adam, fit_epochs
from clinzoo.recipes.job import Job
from clinzoo.runtime.progress import stage
from clinzoo.settings.training import DescentSettings

# A search's windows are nearly right, so their edges start only this many steps wide.
_FIRST_TEMPERATURE = 1.0
# The parts of the loss, as Keras logs them and as the search names them.
_LOGGED = {"loss": "loss", "cross_entropy": "cross_entropy", "auroc": "auroc"}
_LOGGED |= {"l2": "ridge", "activity": "correlation"}


class Tuning(NamedTuple):
    """What tuning gives.

    Attributes:
        features: The terms, with their final windows and thresholds.
        at: The model on them.
        history: Each epoch's logs.
        trace: The windows and thresholds at the start and after each epoch.
    """

    features: Features
    at: Expansion
    history: list[dict[str, float]]
    trace: list[Floats]


def tuned(job: Job, search: Search, features: Features, model: SparseModel) -> Tuning:
    """Trains the Keras model of these terms on the search's own targets and loss, and hardens it.

    `features` are the model's terms and no others, in the order of `model.terms()`.
    """
    settings, train = job.settings.of(DescentSettings), search.calculator.train
    objective = search.objective(features, search.candidates.signs_of(features))
    at = Expansion(objective, model, np.argwhere(model.kernel))
    epochs = min(search.settings.tune_epochs, settings.epochs)
    if not epochs or features.table[LEARNED].isna().all(axis=None) or train.is_table:
        return Tuning(features, at, [], [features.table[LEARNED].to_numpy(float)])
    with stage(f"Tuning {len(features.table)} terms by gradient"):
        prevalence = float(search.targets.mean()) if search.balanced else 0.5
        # The search's logit is that of balanced classes, and a RiskModel's that of the cohort.
        start = TermModel.of(model, features.table).calibrated(1.0, logit(prevalence))
        ridge = search.settings.refit_ridge / (2 * len(train))
        network = term_risk_model(
            start, job.schema, ridge, search.settings.max_correlation, prevalence=prevalence
        )
        summary = network.get_layer("summaries")
        trace = [learned(summary, features.table)]
        tracing = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_: trace.append(learned(summary, features.table))
        )
        compile_adam(network, settings)
        logs = fit_epochs(
            network,
            train.inputs,
            {"label": train.label, "teacher": search.targets.astype(np.float32)},
            range(epochs),
            settings.batch_size,
            job.settings.seed,
            callbacks=[AnnealWindows(summary, epochs, _FIRST_TEMPERATURE), tracing],
        ).history
        with threadpool_limits(1):
            terms = hardened(summary, features.table, search.calculator)
            moved = search.calculator.features(search.candidates.grid.rounded(terms))
            features, at = _with_better_moves(search, features, at, moved)
    history = pd.DataFrame({new: logs[old] for old, new in _LOGGED.items() if old in logs})
    return Tuning(features, at, history.to_dict("records"), trace)  # type: ignore[arg-type]


def _with_better_moves(
    search: Search, features: Features, at: Expansion, moved: Features
) -> tuple[Features, Expansion]:
    """Takes each moved term in turn, refits the weights, and keeps the move if the loss falls.

    Rounding can undo what a soft window gained. This way it never makes the model worse.
    """
    count = len(features.table)
    both, rows = features + moved, np.arange(count)
    signs = search.candidates.signs_of(both)
    is_usable = (signs[count:] == signs[:count]) & ~search.candidates.grid.is_extreme(moved.table)
    for term in np.flatnonzero(is_usable):
        tried = np.where(np.arange(count) == term, count + term, rows)
        if both.table.iloc[np.append(rows, count + term)].duplicated(KEYS).iloc[-1]:
            continue  # It has not moved, or has become another term.
        objective = search.objective(both.take(tried), signs[tried])
        refitted = objective.refit(at.model)
        is_sound = search.keeps_habits_low(refitted, features) and not faulty(refitted).any()
        if is_sound and refitted.loss < at.loss - LEAST_GAIN:
            rows, at = tried, refitted
    return both.take(rows), at
