"""The established models that ours are compared with, as the tasks of trials.

Each reads the concept model's own candidates, with their windows and derived variables, but for
those with a threshold, which trees find themselves. Each is fitted to the same cases.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from clinzoo.concepts.sparse import Floats
from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.metrics import risk_metrics
from clinzoo.runtime.errors import InputError, require
from clinzoo.settings.terms import CARD_LINES, CardSettings, ConceptSearchSettings
from clinzoo.studies.trial import Result, Trial

_LIGHTGBM = {
    "learning_rate": 0.02,
    "min_child_samples": 30,
    "colsample_bytree": 0.3,
    "subsample": 0.8,
    "subsample_freq": 1,
    "n_jobs": 0,  # as many threads as the worker has
    "verbose": -1,
}
_LEAVES, _MOST_TREES, _PATIENCE = (4, 8, 16), 1500, 100


def lightgbm(trial: Trial) -> Result:
    """Chooses the leaves and the number of trees by the log-loss of a quarter of the patients."""
    library = require("lightgbm", "benchmark", "This benchmark")

    def trees(leaves: int, count: int) -> Any:
        seed = trial.settings.seed
        return library.LGBMClassifier(
            num_leaves=leaves, n_estimators=count, random_state=seed, **_LIGHTGBM
        )

    def searched(features: Floats, train: Cohort) -> Any:
        folds = StratifiedGroupKFold(4, shuffle=True, random_state=trial.settings.seed)
        inside, outside = next(folds.split(features, train.label, train.patients))
        tried = [
            trees(leaves, _MOST_TREES).fit(
                features[inside],
                train.label[inside],
                eval_X=features[outside],
                eval_y=train.label[outside],
                callbacks=[library.early_stopping(_PATIENCE, verbose=False)],
            )
            for leaves in _LEAVES
        ]
        best = min(tried, key=lambda model: model.best_score_["valid_0"]["binary_logloss"])
        # The last fit has a third more cases, which carry a third more trees.
        return trees(best.num_leaves, best.best_iteration_ * 4 // 3)

    return _scored(searched, trial)


def ebm(trial: Trial) -> Result:
    """Additive like ours, and made as quick as it usefully can be."""
    return _ebm(trial, interactions=0, outer_bags=2, max_bins=64)


def ebm_in_full(trial: Trial) -> Result:
    """The same with the library's usual number of bags."""
    return _ebm(trial, interactions=0, outer_bags=14, max_bins=64)


def ebm_as_usual(trial: Trial) -> Result:
    """With all the library's defaults, which include interactions."""
    return _ebm(trial)


def _ebm(trial: Trial, **settings: Any) -> Result:
    glassbox = require("interpret.glassbox", "benchmark", "This benchmark")
    model = glassbox.ExplainableBoostingClassifier(
        n_jobs=1, random_state=trial.settings.seed, **settings
    )
    return _scored(lambda features, train: model, trial)


def fasterrisk(trial: Trial, steps_a_line: int = 1) -> Result:
    """FasterRisk (Liu et al. 2022), with a card's own candidates, lines and range of points."""
    from clinzoo.concepts.card_steps import counts_for, every_line
    from clinzoo.concepts.constraints import Constraints
    from clinzoo.models.card import line_values
    from clinzoo.recipes.card import candidate_steps

    if not (python := os.environ.get("FASTERRISK_PYTHON")):
        raise InputError("Set FASTERRISK_PYTHON to a Python that has fasterrisk and numpy<2.")
    plan, settings = trial.plan(), CardSettings()
    train, test, lines = plan.development(), plan.splits.test, plan.settings.terms or CARD_LINES
    steps = candidate_steps(plan.schema, train, Constraints.of(settings, plan.schema))
    values = line_values(every_line(plan.schema), plan.schema, test)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            Path(folder, "given.npz"),
            train=steps.values,
            label=train.label,
            test=np.transpose([*counts_for(steps.table, values)]),
            line_of=steps.table["line"].to_numpy(),
            lines=lines,
            steps=steps_a_line * lines,
            most_points=settings.max_points,
        )
        script = Path(__file__).with_name("fasterrisk_fit.py")
        subprocess.run([python, "-I", script, folder], check=True)
        found = dict(np.load(Path(folder, "found.npz")))
    metrics = risk_metrics(test.label, found["risk"], test.patients, plan.settings.seed)
    return {"seconds": float(found["seconds"]), "test": metrics}


def fasterrisk_with_bands(trial: Trial) -> Result:
    """The same with as many yes-or-no items as a card's four bands a line have."""
    return fasterrisk(trial, steps_a_line=3)


def _scored(choose: Callable[[Floats, Cohort], Any], trial: Trial) -> Result:
    """The time is that of the last fit, without the features and without any search."""
    from clinzoo.concepts.candidates import Candidates

    plan = trial.plan()
    train, test = plan.development(), plan.splits.test
    settings = ConceptSearchSettings(forbid=plan.settings.forbid, habits=plan.settings.habits)
    candidates = Candidates(plan.schema, settings, train)
    terms = candidates.grid.start()
    terms = terms[candidates.constraints.allows(terms) & terms["threshold"].isna()]
    features = candidates.calculator.features(terms)
    values = np.ascontiguousarray(features.values)
    model = choose(values, train)
    start = time.perf_counter()
    model.fit(values, train.label)
    seconds = time.perf_counter() - start
    risk = model.predict_proba(candidates.calculator.values(features.table, test))[:, 1]
    return {
        "seconds": seconds,
        "test": risk_metrics(test.label, risk, test.patients, plan.settings.seed),
    }
