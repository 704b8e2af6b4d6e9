"""The task behind the paper's experiments: fit by gradient, then take the model apart."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.sparse import Floats, TermModel
from clinzoo.encoders.cbm import Cbm
from clinzoo.encoders.windowed import Windowed
from clinzoo.evaluation.metrics import auroc
from clinzoo.layers.tensor import Tensor
from clinzoo.studies.trial import Result, Trial
from clinzoo.training.fitting import fit

_PROFILE = 100
_SWAPPED_TERMS = 8


class _WithIdleConcept(Cbm):
    """Its last concept has no terms, and so holds no information."""

    def encode(self, features: Tensor) -> dict[str, Tensor]:
        outputs = super().encode(features)
        self.bottleneck.set_active(
            np.broadcast_to(np.arange(self.bottleneck.concepts)[::-1], self.bottleneck.kernel.shape)
        )
        return outputs


def with_idle_concept(trial: Trial) -> Result:
    return dissected(trial, _WithIdleConcept)


def dissected(trial: Trial, kind: type[Windowed] | None = None) -> Result:
    """Returns figures of the dense model, and of the terms that each method selects from it."""
    plan = trial.plan()
    encoder = fit(plan, encoder=kind(plan.schema, plan.settings) if kind else None).encoder
    assert isinstance(encoder, Windowed)
    problem, test, validation = encoder.problem, plan.splits.test, plan.splits.validation
    calculator = Calculator(plan.schema, plan.splits.train, bool(plan.settings.log_scales))
    features, held_out = (calculator.values(encoder.candidates, c) for c in (test, validation))
    dense, paths = problem.dense, encoder.paths

    def tested(model: TermModel) -> float:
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


def _swaps(model: TermModel, way: str) -> list[TermModel]:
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
