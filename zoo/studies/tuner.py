"""Choosing the next candidates of a search, by Bayesian optimisation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from clinzoo.settings import Settings
from clinzoo.studies.space import Dimension

Choice = dict[str, Any]

_LARGEST_BATCH = 4
_DRAWS = 500
# The share of the scores' variance that is taken for noise.
_NOISE = 0.05
# The Gaussian process is fitted to this many of the latest candidates, as its cost is cubic.
_REMEMBERED = 300


class Tuner:
    """Proposes candidates in batches, never the same twice.

    Only the first batch is random. After it, a Gaussian process of the scores picks the candidate
    with the highest upper confidence bound. The size of a batch depends on the number of trials
    and not on the workers. So the choices do not depend on which fit ends first, and a resumed
    sweep makes the same ones.

    Args:
        space: The settings to search.
        trials: How many candidates to propose.
        minimize: Whether a lower score is better.
        settings: The settings as given, which are tried anyway.
    """

    def __init__(
        self, space: Sequence[Dimension], trials: int, minimize: bool, settings: Settings
    ) -> None:
        self._space, self._left, self._sign = space, trials, -1 if minimize else 1
        self._size = int(np.clip(trials // 3, 2, _LARGEST_BATCH))
        self._random = np.random.default_rng(settings.seed)
        self._seen = {tuple(getattr(settings, own.name) for own in space)}
        self._told: list[tuple[Choice, float]] = []

    def next_batch(self) -> list[Choice]:
        """Returns new candidates, or none once the trials or the space are used up."""
        batch: list[Choice] = []
        while len(batch) < min(self._size, self._left):
            drawn = ({d.name: d.draw(self._random) for d in self._space} for _ in range(_DRAWS))
            new = [choice for choice in drawn if tuple(choice.values()) not in self._seen]
            if not new:
                break
            batch.append(new[self._promise(new, batch).argmax()] if self._told else new[0])
            self._seen.add(tuple(batch[-1].values()))
        self._left -= len(batch)
        return batch

    def tell(self, choice: Choice, scores: Sequence[float]) -> None:
        """Takes a candidate's scores. One that failed has none."""
        self._told.append((choice, self._sign * float(np.mean(scores)) if scores else np.nan))

    def _promise(self, choices: Sequence[Choice], pending: Sequence[Choice]) -> NDArray[Any]:
        """Returns each choice's expected score plus one standard deviation."""
        tried, scores = zip(*self._told[-_REMEMBERED:], strict=True)
        # A failure counts as the worst score. A pending candidate counts as an average one, which
        # spreads a batch out.
        worst = min((score for score in scores if not np.isnan(score)), default=0.0)
        known = np.nan_to_num(scores, nan=worst)
        kernel = Matern(length_scale=0.5 * np.sqrt(len(self._space)), nu=2.5)
        process = GaussianProcessRegressor(kernel, alpha=_NOISE, optimizer=None, normalize_y=True)
        process.fit(self._points([*tried, *pending]), [*known, *[known.mean()] * len(pending)])
        mean, deviation = process.predict(self._points(choices), return_std=True)
        return np.asarray(mean + deviation)

    def _points(self, choices: Sequence[Choice]) -> list[list[float]]:
        return [[x for d in self._space for x in d.position(c[d.name])] for c in choices]
