"""The black box that the readable models are compared with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clinzoo.concepts.features import FeatureBank
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.schema import Schema

try:
    import lightgbm
except ImportError:
    raise InputError("This benchmark needs LightGBM. Install clinzoo[benchmark].") from None


def whole_stay_summaries(train: Cohort, test: Cohort) -> list[NDArray[np.float32]]:
    """Returns the CBM's candidate features for both cohorts, with every window at full length."""
    bank = FeatureBank(Schema.of(train), initial_window=1)
    bank.summary.harden()
    bank.adapt(train)
    return [bank.values(train), bank.values(test)]


def boosted_trees(seed: int) -> Any:
    """Returns an unfitted LightGBM classifier."""
    return lightgbm.LGBMClassifier(
        n_estimators=600,
        learning_rate=0.02,
        num_leaves=15,
        min_child_samples=30,
        colsample_bytree=0.3,
        subsample=0.8,
        subsample_freq=1,
        random_state=seed,
        verbose=-1,
    )
