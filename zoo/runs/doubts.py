"""Counting the cases whose answers are doubtful."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.doubts import case_warnings
from clinzoo.datasets.schema import Schema
from clinzoo.runtime.progress import log


def counted_doubts(
    cohort: Cohort, schema: Schema, used: Collection[str] | None
) -> NDArray[np.str_]:
    """Returns each case's warning, and logs how many cases have each kind."""
    warnings = case_warnings(cohort, schema, used)
    doubtful = [warning for warning in warnings.tolist() if warning]
    if doubtful:
        kinds = Counter(kind for warning in doubtful for kind in _kinds(warning))
        counts = "; ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common())
        what = "steps" if schema.rolling else "cases"
        log.warning(
            "%s: the answer is doubtful for %s of %s %s (%s).",
            *(cohort.origin.source, f"{len(doubtful):,}", f"{len(warnings):,}", what, counts),
        )
    return warnings


def _kinds(warning: str) -> list[str]:
    """A warning has one or more reasons, and a reason has its details after a colon."""
    return list(dict.fromkeys(reason.partition(":")[0] for reason in warning.split("; ")))
