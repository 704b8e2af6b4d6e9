"""Accuracy and fitting time of models beside LightGBM, on a test set or by cross-validation."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import keras
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from clinzoo.benchmarks.peers import boosted_trees, whole_stay_summaries
from clinzoo.benchmarks.spread import with_spread
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import log
from clinzoo.datasets.schema import Schema
from clinzoo.datasets.splits import check_labels
from clinzoo.evaluation.calibration import calibration_slope
from clinzoo.evaluation.metrics import auroc
from clinzoo.inputs import apply
from clinzoo.registry import Architecture
from clinzoo.settings import Settings
from clinzoo.training.fitting import fit
from clinzoo.training.plan import plan_for


def compare(
    models: Sequence[str], data: Cohort, test: Cohort | None, settings: Settings, repeats: int
) -> pd.DataFrame:
    """Returns each model's figures as "mean ± standard deviation" over the repeats.

    With test data a repeat is a seed. Without, it is a fold of cross-validation by patient. The
    gap and the time ratio are to LightGBM in the same repeat, whose time leaves out the summaries.
    """
    architectures = [Architecture.choose(model, None, data) for model in models]
    if data.kind != "time series" or len(data.class_names) != 2:
        raise InputError("This benchmark needs time series with two classes. Give other --data.")
    rows = []
    for repeat, (train, held) in enumerate(_repeats(data, test, repeats)):
        seeded = replace(settings, seed=settings.seed + repeat)
        known, unknown = whole_stay_summaries(train, held)
        start = time.perf_counter()
        risk = boosted_trees(seeded.seed).fit(known, train.label).predict_proba(unknown)[:, 1]
        peer = _figures("LightGBM", held, risk, time.perf_counter() - start, None)
        rows.append(peer)
        for architecture in architectures:
            start = time.perf_counter()
            fitted = fit(plan_for(architecture, seeded, train, held))
            risk = apply(fitted.model, held)["risk"]
            rows.append(_figures(architecture.model, held, risk, time.perf_counter() - start, peer))
            keras.backend.clear_session()
    digits = {"AUROC": 3, "gap": 3, "calibration slope": 2, "seconds": 1, "time ratio": 1}
    return with_spread(pd.DataFrame(rows), digits)


def _repeats(data: Cohort, test: Cohort | None, count: int) -> Iterator[tuple[Cohort, Cohort]]:
    check_labels(data)
    data = data if data.split is None else data.take(data.split != "test")
    data = replace(data, split=None)
    if test is not None:
        yield from [(data, Schema.of(data).align(test))] * count
        return
    folds = StratifiedGroupKFold(max(count, 2), shuffle=True, random_state=0)
    for train, held in folds.split(data.ids, data.label, data.patients):
        yield data.take(train), data.take(held)


def _figures(
    model: str, test: Cohort, risk: Any, seconds: float, peer: dict[str, Any] | None
) -> dict[str, Any]:
    score = float(auroc(test.label, risk))
    log.info("%s: AUROC %.4f in %.1f s", model, score, seconds)
    return {
        "model": model,
        "AUROC": score,
        "gap": score - peer["AUROC"] if peer else 0.0,
        "calibration slope": calibration_slope(test.label, risk),
        "seconds": seconds,
        "time ratio": seconds / peer["seconds"] if peer else 1.0,
    }
