"""Smoother targets than 0 and 1, from a black box that has not seen the case.

Among hundreds of candidates, some term always fits the noise in the labels. A teacher's
out-of-fold risks hold far less of that noise, so terms chosen on them carry over to new patients.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from clinzoo.concepts.calculator import Features
from clinzoo.concepts.sparse import Floats
from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.calibration import platt_scaling

_FOLDS = 4
_RIDGES = (1e-4, 1e-3, 3e-3, 1e-2, 1e-1)
_EVIDENT_SCALE = 10  # A feature that is this much larger hardly feels the ridge.
# The summed log-loss that the best of a thousand useless terms gains: about log(1000).
_OPTIMISM = 7.0
# Trees find thresholds themselves, and near copies only slow them down.
_FOR_TREES = (
    *("mean", "minimum", "maximum", "latest", "slope", "variance", "indicator_mean"),
    *("value", "category"),
)


class Teaching(NamedTuple):
    """What a teacher gives.

    Attributes:
        targets: For each case, a risk to fit to.
        loss: The summed out-of-fold log-loss of a teacher that was shown no chosen term. It is
            infinite where there is no teacher.
    """

    targets: Floats
    loss: float = np.inf


def teacher_targets(
    features: Features, train: Cohort, share: float, seed: int, evident: Floats | None = None
) -> Teaching:
    """Returns the labels, mixed with a `share` of the teacher's risks."""
    if not share:
        return Teaching(train.label)
    table = features.table
    is_extra = table.duplicated(["variable", "summary", "category"]).to_numpy()
    thresholded = table["threshold"].notna().to_numpy()
    for_ridge = features.values[:, ~is_extra | thresholded]
    plain = (table["summary"].isin(_FOR_TREES) & ~is_extra) | (table["summary"] == "mean")
    for_trees = features.values[:, plain.to_numpy() | ~plain.any()]
    risks, loss = teacher_risks(for_ridge, for_trees, train.label, train.patients, seed, evident)
    return Teaching(share * risks + (1 - share) * train.label, loss)


def cases_a_patient(labels: Floats, patients: NDArray[Any]) -> float:
    """Returns how many cases of the rarer class each of its patients has, on average.

    The hours of one stay share their noise, so a term that fits it seems to gain that many times.
    """
    own = patients[labels == (labels.mean() < 0.5)]
    return len(own) / max(len(set(own)), 1)


def teacher_risks(
    for_ridge: Floats,
    for_trees: Floats,
    labels: Floats,
    patients: NDArray[Any],
    seed: int,
    evident: Floats | None = None,
) -> Teaching:
    """Returns each case's risk from a ridge model and boosted trees, fitted to other patients.

    With too few patients of a class to fill the folds, it returns the labels.

    `evident` features were chosen on these very labels, so even out of fold they look better than
    they are. They are used only if they gain more than that choosing can explain.
    """
    if min(len(set(patients[labels == c])) for c in (0, 1)) < 2 * _FOLDS:
        return Teaching(labels)
    splitter = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
    folds = list(splitter.split(labels, labels, patients))

    def out_of_fold(model: Any, features: Floats) -> Floats:
        return cross_val_predict(model, features, labels, cv=folds, method="decision_function")

    def loss(logits: Floats) -> float:
        return log_loss(labels, expit(logits.astype(float)), normalize=False)

    def best_ridge(features: Floats, strengths: Sequence[float]) -> Floats:
        models = (LogisticRegression(C=c, max_iter=1000, tol=1e-3) for c in strengths)
        return min((out_of_fold(model, features) for model in models), key=loss)

    ridge = plain = best_ridge(for_ridge, _RIDGES[1:])
    if evident is not None and evident.size:
        sharper = best_ridge(np.column_stack([for_ridge, _EVIDENT_SCALE * evident]), _RIDGES[:2])
        optimism = _OPTIMISM * cases_a_patient(labels, patients)
        if loss(ridge) - loss(sharper) > optimism * evident.shape[1]:
            ridge, for_trees = sharper, np.column_stack([for_trees, evident])
    trees = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=int(np.clip(2.2 * len(labels) ** 0.5, 50, 300)),
        max_depth=4,
        min_samples_leaf=30,
        l2_regularization=10,
        max_features=0.1,
        max_bins=32,
        early_stopping=False,
        random_state=seed,
    )
    logits = (ridge + out_of_fold(trees, for_trees)) / 2
    slope, intercept = platt_scaling(labels, logits)
    logits = slope * logits + intercept
    return Teaching(expit(logits), loss(logits if ridge is plain else plain))
