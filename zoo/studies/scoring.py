"""The usual task of a trial: train without a run folder, and score."""

import time

from clinzoo.studies.trial import Result, Trial
from clinzoo.training.plan import Plan


def scored(trial: Trial) -> Result:
    """Fits no more than the test figures need."""
    return scores(trial.plan(), validate=False)


def scored_in_full(trial: Trial) -> Result:
    """Fits all that `train` does, so that the time is a run's."""
    return scores(trial.plan())


def scores(plan: Plan, validate: bool = True) -> Result:
    """Returns the `test` and any `validation` metrics, `seconds`, `terms` and `variables`."""
    job = plan.job(validate=validate)
    start = time.perf_counter()
    fitted = plan.finished(job.fit())
    result: Result = {"seconds": time.perf_counter() - start}
    result["test"] = fitted.score(job, plan.splits.test)
    if validate:
        result["validation"] = fitted.validation or fitted.score(job, plan.splits.validation)
    if fitted.terms:
        concepts, result["terms"] = fitted.terms.concepts, len(fitted.terms.terms)
        result["variables"] = [sorted({term.variable for term in own.terms}) for own in concepts]
    return result
