"""Smoother targets than 0 and 1, from a black box that has not seen the case.

Among hundreds of candidates, some term always fits the noise in the labels. A teacher's
out-of-fold risks hold far less of that noise, so terms chosen on them carry over to new patients.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from clinzoo.concepts.sparse import Floats
from clinzoo.evaluation.calibration import platt_scaling

_FOLDS = 4
_RIDGES = (1e-3, 3e-3, 1e-2, 1e-1)


def teacher_risks(features: Floats, labels: Floats, patients: NDArray[Any], seed: int) -> Floats:
    """Returns each case's risk from a ridge model and boosted trees, fitted to other patients.

    With too few patients of a class to fill the folds, it returns the labels.
    """
    if min(len(set(patients[labels == c])) for c in (0, 1)) < 2 * _FOLDS:
        return labels
    splitter = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
    folds = list(splitter.split(features, labels, patients))

    def out_of_fold(model: Any) -> Floats:
        return cross_val_predict(model, features, labels, cv=folds, method="decision_function")

    ridges = [out_of_fold(LogisticRegression(C=c, max_iter=1000)) for c in _RIDGES]
    trees = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=int(np.clip(2.2 * len(labels) ** 0.5, 50, 300)),
        max_leaf_nodes=8,
        min_samples_leaf=30,
        l2_regularization=10,
        max_features=0.15,
        max_bins=32,
        early_stopping=False,
        random_state=seed,
    )
    ridge = min(ridges, key=lambda logits: log_loss(labels, expit(logits.astype(float))))
    logits = (ridge + out_of_fold(trees)) / 2
    slope, intercept = platt_scaling(labels, logits)
    return expit(slope * logits + intercept)
