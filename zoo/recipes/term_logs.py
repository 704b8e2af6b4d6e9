"""What a journal is told of a term model. It hears only of terms that the saved model has."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from clinzoo.concepts.sparse import Floats, SparseModel
from clinzoo.concepts.windows import LEARNED
from clinzoo.recipes.job import Journal

_SHOWN_CONCEPTS = 8


def log_windows(journal: Journal, terms: pd.DataFrame, trace: Sequence[Floats], start: int) -> None:
    """Logs how each term's window and threshold moved, and last the saved model's own.

    Args:
        journal: Where.
        terms: The saved model's terms.
        trace: Their windows and thresholds at each step before, each as `[terms, 2]`.
        start: The number of the first step.
    """
    seen: Counter[str] = Counter()
    names = []
    for name in terms["variable"] + " " + terms["summary"]:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    for step, values in enumerate([*trace, terms[LEARNED].to_numpy(float)], start):
        known = zip(*np.nonzero(~np.isnan(values)), strict=True)
        journal.watch(step, {f"{LEARNED[k]}/{names[at]}": values[at, k] for at, k in known})


def log_concepts(journal: Journal, step: int, model: SparseModel, features: Floats) -> None:
    """Logs the terms' weights, and the correlation of each two concepts."""
    filled = model.kernel.any(axis=0)
    correlations = pd.DataFrame(model.activations(features)[:, filled]).corr().fillna(0).to_numpy()
    pairs = combinations(range(min(filled.sum(), _SHOWN_CONCEPTS)), 2)
    values = {f"concept_similarity/{j + 1} and {k + 1}": correlations[j, k] for j, k in pairs}
    journal.watch(step, values | {"weights/terms": model.kernel[model.kernel != 0]})
