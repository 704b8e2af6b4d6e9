"""The task behind the paper's experiments: fit by gradient, then take the model apart."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from clinzoo.concepts.sparse import Floats, SparseModel
from clinzoo.evaluation.metrics import auroc
from clinzoo.models.building import built
from clinzoo.recipes.gradient import DenseFit, fit_dense
from clinzoo.studies.trial import Result, Trial
from clinzoo.training.plan import Plan

_PROFILE = 100
_SWAPPED_TERMS = 8


def with_idle_concept(trial: Trial) -> Result:
    """The same, where the last concept has no terms and so holds no information."""
    return dissected(trial, has_idle_concept=True)


def without_aids(trial: Trial) -> Result:
    """Returns a row for each way to select. Its gap is to the first, which has neither aid."""
    plan = trial.plan()
    fit, test = _dense_fit(plan), plan.splits.test
    features = fit.calculator.values(fit.features.table, test)
    rows: list[tuple[bool, bool, float, float, int]] = []
    for steadies, fills in product((False, True), repeat=2):
        objective = replace(fit.problem.objective, steadies_concepts=steadies)
        problem = replace(fit.problem, objective=objective, fills_concepts=fills)
        model = replace(fit, problem=problem).path(plan.settings.selection)[-1]
        score = float(auroc(test.label, model.logits(features)))
        first = rows[0][2] if rows else score
        rows.append((steadies, fills, score, score - first, int(model.kernel.any(axis=0).sum())))
    return {"rows": rows}


def _dense_fit(plan: Plan, has_idle_concept: bool = False) -> DenseFit:
    model = built(plan.architecture, plan.settings, plan.splits.train)
    if has_idle_concept:
        bottleneck = model.get_layer("concepts")
        active = np.ones(bottleneck.kernel.shape, bool)
        active[:, -1] = False
        bottleneck.set_active(active)
    return fit_dense(plan.job(), model)


def dissected(trial: Trial, has_idle_concept: bool = False) -> Result:
    """Returns figures of the dense model, and of the terms that each method selects from it."""
    plan = trial.plan()
    fit, test, validation = (
        _dense_fit(plan, has_idle_concept),
        plan.splits.test,
        plan.splits.validation,
    )
    features, held_out = (fit.calculator.values(fit.features.table, c) for c in (test, validation))
    problem, dense = fit.problem, fit.problem.dense
    paths = {name: fit.path(name) for name in dict.fromkeys([plan.settings.selection, "weight"])}

    def tested(model: SparseModel) -> float:
        return float(auroc(test.label, model.logits(features)))

    chosen = next(iter(paths.values()))
    order = np.argsort(-np.abs(dense.kernel), axis=0)[:_PROFILE]
    small = chosen[:_SWAPPED_TERMS][-1]
    known = problem.objective.features
    return {
        "dense": tested(dense),
        "validation": float(auroc(validation.label, dense.logits(held_out))),
        "mass": float(np.abs(dense.kernel).sum(axis=0).max()),
        "curves": {name: list(map(tested, path)) for name, path in paths.items()},
        "profile": np.abs(np.take_along_axis(dense.kernel, order, 0)).T.tolist(),
        "kept": (np.take_along_axis(chosen[-1].kernel, order, 0) != 0).T.tolist(),
        "used": int(chosen[:15][-1].kernel.any(axis=0).sum()),
        "small": tested(small),
        "swapped": {way: list(map(tested, _swaps(small, way))) for way in ("features", "terms")},
        "completeness": _skill(
            dense.activations(known), problem.labels, dense.activations(features), test.label
        )
        / max(_skill(known, problem.labels, features, test.label), 1e-9),
    }


def _swaps(model: SparseModel, way: str) -> list[SparseModel]:
    """For each two concepts, exchanges their heaviest features alone, or with their weights."""
    found, heaviest = [], np.abs(model.kernel).argmax(axis=0)
    for j, k in combinations(np.flatnonzero(model.kernel.any(axis=0)), 2):
        kernel, features = model.kernel.copy(), heaviest[[j, k]]
        weights = kernel[features, [j, k]]
        kernel[features, [j, k]] = 0
        kernel[features[::-1], [j, k]] += weights if way == "features" else weights[::-1]
        found.append(replace(model, kernel=kernel))
    return found


def _skill(train: Floats, labels: Floats, test: Floats, test_labels: Floats) -> float:
    """Balanced accuracy above chance, of a logistic regression whose ridge grows with its width."""
    model = LogisticRegression(C=2 / train.shape[1], class_weight="balanced", max_iter=1000)
    return balanced_accuracy_score(test_labels, model.fit(train, labels).predict(test)) - 0.5
