"""Models compared on the same cases, with intervals from the same resamples."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.deferral import Decisions
from clinzoo.evaluation.metrics import Array, Statistic, auroc_of_rows, bootstrap_interval
from clinzoo.runtime.errors import InputError


class Answers(NamedTuple):
    """A model's outputs for a cohort, and its head's `outcomes`."""

    cohort: Cohort
    outputs: Mapping[str, Array]
    outcomes: pd.DataFrame


def compare(models: Mapping[str, Answers], seed: int) -> pd.DataFrame:
    """Returns each model's figures on the cases that all have, and their gap to the first's."""
    first, *_ = models.values()
    shared = set.intersection(*({*model.cohort.ids.tolist()} for model in models.values()))
    own = np.isin(first.cohort.ids, list(shared))
    figures = {name: _figures(model, first.cohort.ids[own]) for name, model in models.items()}
    reference, *_ = figures.values()
    common = [
        figure
        for figure, (truth, _) in reference.items()
        if all(
            figure in of and np.array_equal(of[figure][0], truth, True) for of in figures.values()
        )
    ]
    if not (shared and common):
        raise InputError("These runs share no cases with the same outcome. Evaluate each alone.")

    def of_rows(rows: Array) -> Array:
        values = np.array([[of[figure][1](rows) for of in figures.values()] for figure in common])
        return np.stack([values.ravel(), (values - values[:, :1]).ravel()])

    values, differences = of_rows(np.arange(own.sum()))
    low, high = np.array(
        bootstrap_interval(of_rows, first.cohort.patients[own], seed) or np.full((2, 2), np.nan)
    )[:, 1]
    table = pd.MultiIndex.from_product([common, [*models]], names=["figure", "run"]).to_frame(False)
    table = table.assign(cases=own.sum(), value=values, difference=differences, low=low, high=high)
    table.loc[:: len(models), ["difference", "low", "high"]] = np.nan
    return table


def _figures(model: Answers, ids: Array) -> dict[str, tuple[Array, Statistic]]:
    """By name, what a figure is about, and its value as a function of positions in `ids`."""
    at = pd.Index(model.cohort.ids).get_indexer(pd.Index(ids))
    label, outputs = model.cohort.label[at], {k: v[at] for k, v in model.outputs.items()}
    target, score = model.outcomes.reindex(at)[["label", "score"]].to_numpy(float).T
    found: dict[str, tuple[Array, Statistic]] = {}
    if (known := ~np.isnan(target + score)).any():
        ranking = auroc_of_rows(np.nan_to_num(target), np.nan_to_num(score))
        found["AUROC"] = target, lambda rows: ranking(rows[known[rows]])
    if "risk" in outputs:
        found["Brier score"] = label, _mean((outputs["risk"] - label) ** 2)
    elif "probabilities" in outputs:
        found["accuracy"] = label, _mean(outputs["probabilities"].argmax(axis=1) == label)
    if "defer" in outputs:
        decisions = Decisions.of(model.outputs, model.cohort).take(at)
        found["share deferred"] = label, _mean(decisions.defer)
        if not (unanswered := np.isnan(decisions.expert)).all():
            found["system accuracy"] = (
                label,
                _mean(np.where(unanswered, np.nan, decisions.system == label)),
            )
    return found


def _mean(values: Array) -> Statistic:
    return lambda rows: np.nan if np.isnan(values[rows]).all() else np.nanmean(values[rows])
