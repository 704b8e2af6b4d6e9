"""Setting the threshold of an alert, on stays that no model was fitted to."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.alerts import AlertRule, patient_days, utility_gains
from clinzoo.evaluation.tallies import Array
from clinzoo.settings import Settings

# The utility is flat near its peak, where a few events decide which threshold looks best. So it is
# averaged over thresholds that put these multiples as many steps above them.
_NEARBY = np.geomspace(1 / 1.5, 1.5, 9)


@dataclass(frozen=True)
class AlertPolicy(AlertRule):
    """An alert rule, and what its threshold is to achieve. With neither aim, it is the utility.

    Attributes:
        alert_budget: The most alerts for each 100 patient-days.
        catch_share: The least share of events to catch.
    """

    alert_budget: float | None = None
    catch_share: float | None = None

    @classmethod
    def of(cls, settings: Settings) -> "AlertPolicy":
        """Returns the policy of a rolling run's settings."""
        names = ("silence_hours", "catch_hours", "alert_budget", "catch_share")
        return cls(*(getattr(settings, name) for name in names))

    def threshold(self, stays: WholeStays, scores: Array) -> float:
        """Returns the threshold that meets the aim, or the lowest if no other catches enough."""
        cuts = _cuts(scores)

        def is_past_budget(at: int) -> bool:
            raised = self.count(stays, scores, cuts[[at]]).raised.sum(dtype=float)
            return bool(100 * raised > (self.alert_budget or 0) * patient_days(stays).sum())

        def catches_enough(at: int) -> bool:
            caught = (self.count(stays, scores, cuts[[at]]).lead > 0).sum()
            return bool(caught >= (self.catch_share or 0) * np.isfinite(stays.onsets).sum() - 1e-9)

        if self.alert_budget is not None:
            best = bisect_left(range(len(cuts)), True, key=is_past_budget) - 1
        elif self.catch_share is not None:
            best = min(bisect_left(range(len(cuts)), True, key=catches_enough), len(cuts) - 1)
        else:
            best = _most_useful(stays, scores, cuts)
        return float(cuts[best])


def _cuts(scores: Array) -> Array:
    """Returns falling thresholds: above all scores, between each two, and below all.

    A threshold lies on no score, so that rounding cannot move a block of ties across it.
    """
    levels = np.unique(scores[~np.isnan(scores)].astype(float))[::-1]
    if not len(levels):
        return np.zeros(1, np.float32)
    margin = 1e-4 * (np.abs(levels).max() or 1)
    middles = (levels[1:] + levels[:-1]) / 2
    return np.r_[levels[0] + margin, middles, levels[-1] - margin].astype(np.float32)


def _most_useful(stays: WholeStays, scores: Array, cuts: Array) -> int:
    known = np.flatnonzero(~np.isnan(scores))
    order = known[np.argsort(-scores[known], kind="stable")]
    above = np.searchsorted(-scores[order], -cuts, "right")
    utility = np.r_[0, np.cumsum(utility_gains(stays)[order])][above]
    return int(np.argmax(np.interp(above[:, None] * _NEARBY, above, utility).mean(axis=1)))
