"""A score of how much raters will disagree on a case (Raghu et al. 2019)."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.opinions import caught_curve, disagreed, measured, opinion_metrics
from clinzoo.scoring.base import Arrays, Scorer
from clinzoo.settings.heads import OpinionSettings


class DupScorer(Scorer):
    """Scores the ranking of the cases by their `uncertainty`."""

    is_probability = True

    def _disagreed(self, cohort: Cohort) -> NDArray[Any]:
        return disagreed(cohort, self.settings.measure, self.settings.uncertainty_threshold)

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        score = pd.Series(outputs["uncertainty"])
        return pd.DataFrame(
            {
                "disagreed": pd.Series(self._disagreed(cohort)).astype("Int64"),
                "uncertainty": score,
                "rank": score.rank(method="first", ascending=False).astype(int),
            }
        )

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        settings, seed = self.settings.of(OpinionSettings), self.settings.seed
        return opinion_metrics(outputs["uncertainty"], cohort, settings, self.is_probability, seed)

    def outcomes(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        columns = {"label": self._disagreed(cohort), "score": outputs["uncertainty"]}
        return pd.DataFrame(columns).dropna()

    def tables(self, outputs: Arrays, test: Cohort) -> dict[str, pd.DataFrame]:
        return {"caught": caught_curve(self._disagreed(test), outputs["uncertainty"])}


class UvcScorer(DupScorer):
    """Here the `uncertainty` is a measure of a histogram."""

    is_probability = False

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        """Adds `bias`: the mean score, less an unbiased estimate of the raters' own uncertainty."""
        assert cohort.votes is not None
        raters, bias = cohort.votes.sum(axis=1), None
        if self.settings.measure != "entropy" and (raters > 1).any():
            # The histogram of n raters understates both measures by the factor (n - 1) / n.
            theirs = measured(cohort, self.settings.measure) * raters / np.maximum(raters - 1, 1)
            bias = float(np.nanmean(outputs["uncertainty"] - theirs))
        return super().score(outputs, cohort) | {"bias": bias}
