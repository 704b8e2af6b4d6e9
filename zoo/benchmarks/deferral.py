"""The methods of deferring side by side, and the time of a fit beside a plain Keras classifier."""

import time
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd

from clinzoo.benchmarks.spread import with_spread
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import log
from clinzoo.heads.methods import METHODS
from clinzoo.inputs import apply
from clinzoo.registry import Architecture
from clinzoo.settings import Settings
from clinzoo.training.fitting import fit
from clinzoo.training.plan import Plan, plan_for

_TIMED_EPOCHS = 25


def scores(
    model: str, data: Cohort, test: Cohort | None, settings: Settings, encoder: str | None = None
) -> dict[str, Any]:
    """Trains a model without a run folder, and returns its validation and test metrics."""
    plan = plan_for(Architecture.choose(model, encoder, data), settings, data, test)
    fitted = fit(plan)
    parts = {"validation": plan.splits.validation, "test": plan.splits.test}
    found = {
        name: fitted.head.score(apply(fitted.model, part), part) for name, part in parts.items()
    }
    keras.backend.clear_session()
    return found


def compare_methods(
    data: Cohort, test: Cohort | None, settings: Settings, repeats: int, encoder: str | None = None
) -> pd.DataFrame:
    """Returns each method's system accuracy on the validation split, and its test figures."""
    shown = {
        "system": "system_accuracy",
        "model": "model_accuracy",
        "expert": "expert_accuracy",
        "deferred": "deferral_rate",
        "impact": "disparate_impact",
    }
    rows = []
    methods: list[Any] = [settings.method] if settings.method else list(METHODS)
    for method in methods:
        for seed in range(settings.seed, settings.seed + repeats):
            found = scores(
                "defer", data, test, replace(settings, method=method, seed=seed), encoder
            )
            figures = {label: found["test"].get(key) for label, key in shown.items()}
            rows.append(
                {"method": method, "validation": found["validation"]["system_accuracy"]} | figures
            )
            log.info("%s, seed %d: test system accuracy %s", method, seed, figures["system"])
    digits = dict.fromkeys(["validation", *shown], 3)
    return with_spread(pd.DataFrame(rows).astype(dict.fromkeys(digits, float)), digits)


def time_fit(data: Cohort, test: Cohort | None, settings: Settings, repeats: int) -> pd.DataFrame:
    """Times `defer` and a plain classifier of as many weights, for the same epochs and batches."""
    if not data.is_table:
        raise InputError("This benchmark needs a table. Give other --data, such as compas:PATH.")
    settings = replace(settings, epochs=_TIMED_EPOCHS, patience=_TIMED_EPOCHS)
    plan = plan_for(Architecture.choose("defer", None, data), settings, data, test)
    rows = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        model = fit(plan).model
        middle = time.perf_counter()
        _fit_plain(plan, sum(int(np.prod(w.shape)) for w in model.trainable_weights))
        ours, plain = middle - start, time.perf_counter() - middle
        rows += [("plain Keras", plain, 1.0), ("defer", ours, ours / plain)]
    # The first pair warms TensorFlow up.
    table = pd.DataFrame(rows[2:], columns=["model", "seconds", "time ratio"])
    return with_spread(table, {"seconds": 1, "time ratio": 2})


def _fit_plain(plan: Plan, weights: int) -> None:
    train, validation = (
        (np.nan_to_num(c.static), c.label) for c in (plan.splits.train, plan.splits.validation)
    )
    classes = len(plan.schema.class_names)
    hidden = keras.layers.Dense(max(weights // (train[0].shape[1] + 1 + classes), 1), "relu")
    model = keras.Sequential([hidden, keras.layers.Dense(classes, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    size = plan.settings.batch_size
    model.fit(*train, size, _TIMED_EPOCHS, validation_data=validation, verbose=0)
