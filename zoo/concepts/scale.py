"""One variable's way between clinical units and z-scores, as `Standardize` has it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clinzoo.concepts.sparse import Floats


class Scale(NamedTuple):
    """The statistics of one column. A `log_offset` above 0 means a log scale."""

    log_offset: float
    center: float
    scale: float

    def score(self, values: ArrayLike) -> Floats:
        """Returns the z-scores of clinical values, without clipping them."""
        numbers = np.asarray(values, float)
        if self.log_offset > 0:
            numbers = np.log(np.maximum(numbers, 0) + self.log_offset)
        return (numbers - self.center) / self.scale

    def to_clinical(self, scores: ArrayLike) -> Floats:
        values = np.asarray(scores, float) * self.scale + self.center
        return np.exp(values) - self.log_offset if self.log_offset > 0 else values

    def spread(self, values: ArrayLike) -> Floats:
        """Returns the size of one standard deviation near each value, in clinical units."""
        scores = self.score(values)
        return self.to_clinical(scores + 0.5) - self.to_clinical(scores - 0.5)

    def short(self, values: ArrayLike) -> Floats:
        """Returns values short enough to print: the last place is at most a tenth of a spread."""
        digits = 10.0 ** np.ceil(1 - np.log10(self.spread(values)))
        return np.round(np.asarray(values) * digits) / digits + 0.0
