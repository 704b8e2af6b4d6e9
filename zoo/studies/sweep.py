"""`clinzoo.sweep`: repeated splits, cross-validation, and the search for settings."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.registry import Data
from clinzoo.datasets.splits import hold_out
from clinzoo.evaluation.metrics import FIGURES, LOWER_IS_BETTER
from clinzoo.runs.folder import next_folder
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.runtime.startup import import_tensorflow
from clinzoo.settings import Settings, Workers
from clinzoo.studies.space import Dimension, combinations, grid
from clinzoo.studies.spread import mean_interval
from clinzoo.studies.study import Study, check_counts, open_study
from clinzoo.studies.trial import Result, Stored, Trial
from clinzoo.studies.tuner import Choice, Tuner
from clinzoo.training.plan import Plan, plan_for
from clinzoo.training.request import read_request, split_rule

_TRIALS = 20


@dataclass(frozen=True)
class Sweep:
    """What `sweep` returns.

    Attributes:
        folder: Where its files are.
        results: The mean and the 95 % interval of each held-out figure of the `best` settings.
        candidates: For a search, each candidate's settings and validation score, the best first.
        best: The settings that won, where they differ from those given.
    """

    folder: Path
    results: pd.DataFrame
    candidates: pd.DataFrame | None
    best: Choice


def sweep(
    model: str | None = None,
    data: Data | None = None,
    *,
    test_data: Data | None = None,
    encoder: str | None = None,
    search: Sequence[str] = (),
    trials: int | None = None,
    metric: str | None = None,
    repeats: int = 3,
    folds: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    threads: int = 1,
    scheduler: str | None = None,
    **settings: Any,
) -> Sweep:
    """Fits a model many times. The arguments are the flags of scripts/sweep.py.

    A search sets the test split aside first, and scores its candidates inside the rest. Only the
    winner is ever tested.

    Raises:
        InputError: Bad data or a bad setting, or every fit failed.
    """
    where = Workers(workers=workers, threads=threads, scheduler=scheduler)
    check_counts(repeats, folds, trials)
    if not search and (trials or metric):
        raise InputError("--trials and --metric are for a search. Say what to try with --search.")
    if folds and test_data is not None and not search:
        raise InputError("Cross-validation uses no --test-data. Leave out that, or --folds.")
    if folds and settings.get("split_by") and not search:
        raise InputError("Cross-validation has no one test split. Leave out --split-by or --folds.")
    if settings.get("compare"):
        raise InputError("A sweep shows no comparators. Give --compare to train or to evaluate.")
    architecture, given, cohort, test = read_request(model, encoder, data, test_data, settings)
    texts = [search] if isinstance(search, str) else search
    space = [Dimension.parse(text, given, architecture) for text in texts]
    plan = plan_for(architecture, given, cohort, test)
    metric = metric or _usual_metric(plan)
    if metric not in (ordered := [name for name in FIGURES if name != "calibration_slope"]):
        raise unknown("--metric", metric, ordered)
    question = {
        **asdict(architecture),
        **{"data": cohort.fingerprint(), "test_data": test and test.fingerprint()},
        **{"search": list(texts), "metric": metric, "folds": folds, **asdict(given)},
    }
    if rule := split_rule(given):
        # Every repeat is tested on the same cases: those that `train` would set aside.
        cohort, test = rule.set_aside(cohort)
        given = given.but(split_by=None, test_values=None)
    folder = Path(out).expanduser() if out else next_folder(architecture.model, "sweeps")
    with open_study(folder, "sweep", question, where, overwrite) as study:

        def fits(choice: Choice, splits: Sequence[tuple[Stored, int]]) -> list[Trial]:
            return [
                Trial(
                    stored,
                    architecture.model,
                    given.but(seed=seed, **choice),
                    architecture.encoder,
                    labels={"seed": seed},
                )
                for stored, seed in splits
            ]

        share = 1 / folds if folds else given.test_share
        best: Choice = {}
        candidates = None
        if space:
            cohort, test = _set_aside(cohort, test, given)
            inner = study.splits(replace(cohort, split=None), None, given.seed, repeats, folds)
            tried = _searched(study, space, lambda c: fits(c, inner), metric, trials, plan.settings)
            candidates, best = _ranked(list(tried), metric, share)
            study.write("candidates", candidates)
            folds = None
        final = study.run(fits(best, study.splits(cohort, test, given.seed, repeats, folds)), True)
        is_fixed = not folds and (test is not None or _has_own_test(cohort))
        each, results = _summarised(final, 0 if is_fixed else share)
        study.write("fits", each)
        study.write("results", results)
        _log(folder / "logs", plan, candidates, best, results, metric)
    return Sweep(folder, results, candidates, best)


def _usual_metric(plan: Plan) -> str:
    head = plan.architecture.head
    if head == "defer":
        return "system_accuracy"
    return "auroc" if len(plan.schema.class_names) == 2 or head in ("dup", "uvc") else "log_loss"


def _has_own_test(cohort: Cohort) -> bool:
    return cohort.split is not None and bool((cohort.split == "test").any())


def _set_aside(cohort: Cohort, test: Cohort | None, settings: Settings) -> tuple[Cohort, Cohort]:
    """The data to search in, and the test split that `train` would use with the same seed."""
    if _has_own_test(cohort):
        own = cohort.take(cohort.split == "test")
        return cohort.take(cohort.split != "test"), own if test is None else test
    return hold_out(cohort, settings.test_share, settings.seed) if test is None else (cohort, test)


def _searched(
    study: Study,
    space: Sequence[Dimension],
    fits: Callable[[Choice], list[Trial]],
    metric: str,
    trials: int | None,
    settings: Settings,
) -> Iterator[tuple[Choice, list[float], str]]:
    """Yields each candidate with its scores, or its error. The settings as given come first."""

    def scored(choices: Sequence[Choice]) -> list[tuple[Choice, list[float], str]]:
        results = study.run([trial for c in choices for trial in fits(c)], tolerant=True)
        size = len(results) // len(choices)
        return [(c, *_scores(results[at * size :][:size], metric)) for at, c in enumerate(choices)]

    count = trials or (_TRIALS if (size := combinations(space)) > 100 else int(size))
    if count >= combinations(space):
        yield from scored([{}, *grid(space)])
        return
    tuner = Tuner(space, count, metric in LOWER_IS_BETTER, settings)
    yield from scored([{}])
    while choices := tuner.next_batch():
        batch = scored(choices)
        for choice, scores, _ in batch:
            tuner.tell(choice, scores)
        yield from batch


def _scores(results: Sequence[Result], metric: str) -> tuple[list[float], str]:
    """A candidate that fails on one split has no score: the splits left may be the easy ones."""
    for result in results:
        if "error" in result or result["test"].get(metric) is None:
            return [], result.get("error", f"It has no {metric}. Choose another --metric.")
    return [result["test"][metric] for result in results], ""


def _ranked(
    tried: Sequence[tuple[Choice, list[float], str]], metric: str, share: float
) -> tuple[pd.DataFrame, Choice]:
    if all(error for *_, error in tried):
        raise InputError(f"Every candidate failed. The first: {tried[0][2]}")
    table = pd.DataFrame([choice for choice, *_ in tried], dtype=object)
    table.insert(0, "candidate", range(len(tried)))
    table[[metric, "low", "high"]] = [mean_interval(s or [math.nan], share) for _, s, _ in tried]
    table["error"] = [error for *_, error in tried]
    table = table.sort_values(metric, ascending=metric in LOWER_IS_BETTER, kind="stable")
    return table.reset_index(drop=True), tried[table["candidate"].iloc[0]][0]


def _summarised(results: Sequence[Result], share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each fit's figures, and each figure's mean and interval."""
    if all("error" in result for result in results):
        raise InputError(f"Every fit failed. The first: {results[0]['error']}")
    each = pd.DataFrame(
        {
            "seed": r["seed"],
            **{k: r.get("test", {}).get(k) for k in FIGURES},
            "error": r.get("error"),
        }
        for r in results
    ).dropna(axis=1, how="all")
    known = {name: each[name].dropna() for name in FIGURES if name in each}
    rows = [(name, *mean_interval(values, share), len(values)) for name, values in known.items()]
    return each, pd.DataFrame(rows, columns=["figure", "mean", "low", "high", "fits"])


def _log(
    folder: Path,
    plan: Plan,
    candidates: pd.DataFrame | None,
    best: Choice,
    results: pd.DataFrame,
    metric: str,
) -> None:
    """One row of TensorBoard's HParams view for each candidate, and one for the result."""
    import_tensorflow()
    from clinzoo.training.hparams import log_comparison

    def figures(name: str, mean: float, low: float, high: float) -> dict[str, float]:
        return {name: mean, f"{name}_low": low, f"{name}_high": high}

    in_use = asdict(plan.architecture) | plan.architecture.in_use(plan.settings)
    rows = {}
    if candidates is not None:
        names = list(candidates.columns[1:-4])
        for row in candidates[candidates["error"] == ""].to_dict("records"):
            own = {name: row[name] for name in names if not pd.isna(row[name])}
            scores = figures(f"validation/{metric}", row[metric], row["low"], row["high"])
            rows[f"candidate_{row['candidate']}"] = in_use | own, scores
    tested = {
        k: v
        for name, *ends, _ in results.to_numpy()
        for k, v in figures(f"test/{name}", *ends).items()
    }
    rows["result"] = (
        in_use | best,
        tested,
    )
    tags = [f"{split}/{name}" for name in FIGURES for split in ("validation", "test")]
    log_comparison(
        folder, rows, [*tags, *(f"{tag}_{end}" for tag in tags for end in ("low", "high"))]
    )
