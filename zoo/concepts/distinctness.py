"""How distinct a model's concepts are, and how alike those of two models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from clinzoo.concepts.sparse import Floats
from clinzoo.concepts.vocabulary import habit_share


def concept_metrics(concepts: pd.DataFrame, activations: Floats | None) -> dict[str, Any]:
    """Returns the `habit_share`, and of concepts their `concept_shares` and `concept_correlation`.

    A share is of the summed standard deviations of what the concepts add to the risk's logit. The
    correlation is the largest in size.
    """
    metrics: dict[str, Any] = {"habit_share": habit_share(concepts)}
    if activations is None:
        return metrics
    weights = concepts.groupby("concept", sort=False).first().get("concept_weight")
    table = pd.DataFrame(activations[:, : concepts["concept"].nunique()].astype(float))
    correlations = np.triu(table.corr().fillna(0), 1)
    metrics["concept_correlation"] = float(np.abs(correlations).max())
    if weights is not None:
        spreads = weights.abs() * table.std(ddof=0).to_numpy()
        metrics["concept_shares"] = (spreads / spreads.sum()).fillna(0).to_dict()
    return metrics


def overlap(first: Sequence[Sequence[str]], second: Sequence[Sequence[str]]) -> float:
    """Returns the mean Jaccard index of two models' concepts' variables, matched at their best."""
    scores = np.array([[len({*a} & {*b}) / len({*a, *b}) for b in second] for a in first])
    return float(scores[linear_sum_assignment(scores, maximize=True)].sum() / max(scores.shape))
