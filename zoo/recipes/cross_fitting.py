"""Fitting a job again to parts of its training cases, to see how it does on the others."""

from collections.abc import Iterator
from dataclasses import replace

import keras
import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from clinzoo.datasets.cohort import Cohort
from clinzoo.recipes.job import Job, Journal
from clinzoo.runtime.progress import log


def held_out_fits(job: Job) -> Iterator[tuple[keras.Model, Cohort]]:
    """Yields for each of `--check-folds` parts a model that has not seen it, and that part.

    It yields nothing for a model that goes on from another, or with too few patients of a class.
    """
    train, count = job.train, job.settings.check_folds
    fewest = min(len(set(train.patients[train.label == c])) for c in np.unique(train.label))
    if count < 2 or job.start or fewest < 2 * count:
        return
    settings = job.settings.but(check_folds=0, tune_epochs=0)
    folds = StratifiedGroupKFold(count, shuffle=True, random_state=settings.seed)
    for fold, (inside, outside) in enumerate(folds.split(train.ids, train.label, train.patients)):
        log.info("Checking the gain over the better partner, fold %d of %d", fold + 1, count)
        part = replace(
            job, train=train.take(inside), calibration=None, settings=settings, journal=Journal()
        )
        yield part.fit().model, train.take(outside)
