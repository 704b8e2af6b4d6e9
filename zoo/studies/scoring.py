"""The usual task of a trial: train without a run folder, and score."""

import time

from clinzoo.inputs import apply
from clinzoo.studies.trial import Result, Trial
from clinzoo.training.fitting import fit
from clinzoo.training.plan import Plan


def scored(trial: Trial) -> Result:
    """Fits no more than the test figures need."""
    return scores(trial.plan(), validate=False)


def scored_in_full(trial: Trial) -> Result:
    """Fits all that `train` does, so that the time is a run's."""
    return scores(trial.plan())


def scores(plan: Plan, validate: bool = True) -> Result:
    """Returns the `test` and any `validation` metrics, `seconds`, and concepts' `variables`."""
    start = time.perf_counter()
    fitted = fit(plan, validate=validate)
    result: Result = {"seconds": time.perf_counter() - start}
    result["test"] = fitted.score(apply(fitted.model, plan.splits.test), plan.splits.test)
    if validate:
        held_out = plan.splits.validation
        result["validation"] = fitted.validation or fitted.score(
            apply(fitted.model, held_out), held_out
        )
    if (terms := fitted.tables.get("concepts")) is not None:
        result["variables"] = [sorted(set(own)) for _, own in terms.groupby("concept")["variable"]]
    return result
