"""The established models that ours are compared with, as the tasks of trials."""

import time
from typing import Any

import numpy as np

from clinzoo.concepts.constraints import Constraints
from clinzoo.datasets.errors import require
from clinzoo.evaluation.metrics import risk_metrics
from clinzoo.studies.trial import Result, Trial


def lightgbm(trial: Trial) -> Result:
    trees = require("lightgbm", "benchmark", "This benchmark").LGBMClassifier(
        n_estimators=600,
        learning_rate=0.02,
        num_leaves=15,
        min_child_samples=30,
        colsample_bytree=0.3,
        subsample=0.8,
        subsample_freq=1,
        random_state=trial.settings.seed,
        n_jobs=0,  # as many threads as the worker has
        verbose=-1,
    )
    return _scored(trees, trial)


def ebm(trial: Trial, bags: int = 2) -> Result:
    """Additive like ours, and made as quick as it usefully can be."""
    glassbox = require("interpret.glassbox", "benchmark", "This benchmark")
    model = glassbox.ExplainableBoostingClassifier(
        interactions=0, outer_bags=bags, max_bins=64, n_jobs=1, random_state=trial.settings.seed
    )
    return _scored(model, trial)


def ebm_in_full(trial: Trial) -> Result:
    """The same with the library's usual number of bags."""
    return ebm(trial, bags=14)


def _scored(model: Any, trial: Trial) -> Result:
    """Fits to every summary over the whole stay. The time leaves out computing them."""
    from clinzoo.concepts.calculator import Calculator
    from clinzoo.concepts.features import FeatureBank

    plan = trial.plan()
    train, test = plan.development(), plan.splits.test
    calculator, bank = Calculator(plan.schema, train), FeatureBank(plan.schema, initial_window=1)
    bank.summary.adapt(train.series)
    terms = bank.hardened(calculator)
    features = calculator.features(terms[Constraints.of(plan.settings, plan.schema).allows(terms)])
    start = time.perf_counter()
    model.fit(np.ascontiguousarray(features.values), train.label)
    seconds = time.perf_counter() - start
    risk = model.predict_proba(calculator.values(features.table, test))[:, 1]
    return {
        "seconds": seconds,
        "test": risk_metrics(test.label, risk, test.patients, plan.settings.seed),
    }
