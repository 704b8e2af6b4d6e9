"""Concepts, or plain terms, that a search finds without gradient descent."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.search import Search
from clinzoo.concepts.selection import by_weight, selection_curve
from clinzoo.concepts.sparse import Floats, Readout, TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.progress import stage
from clinzoo.encoders.base import Step
from clinzoo.encoders.terms import TermEncoder
from clinzoo.evaluation.metrics import auroc


class SearchedConcepts(TermEncoder):
    """Gives K concept activations. No variable is in two concepts."""

    solves_itself = True
    has_concepts = True

    def build(self, train: Cohort) -> None:
        self.steps = []

    def solve(self, train: Cohort, validation: Cohort | None) -> Readout:
        # The matrices are small, so more threads only wait for each other.
        with stage(f"Selecting terms on {len(train):,} cases"), threadpool_limits(1):
            search = Search(self.schema, self.settings, train)
            problem = search.problem(self.settings.concepts * self.has_concepts)
            path = [(at.model, at.parts) for at in search.steps(problem)]
            if validation is not None:
                self._review(search, path, [at.model for at in by_weight(problem)], validation)
            model = path[-1][0].padded(len(search.features.table))
            model = search.calibrated(model, search.features)
        if not search.names:
            model = model.tidied()
        return self.keep(model, search.features.table, search.names)

    def _review(
        self,
        search: Search,
        path: list[tuple[TermModel, dict[str, float]]],
        others: list[TermModel],
        validation: Cohort,
    ) -> None:
        """Scores each model on the way, and those that selection by weight would have given."""
        table = search.features.table
        models = {"greedy": [model for model, _ in path], "weight": others}
        used = np.unique([f for ms in models.values() for m in ms for f in m.terms()[:, 0]])
        models = {name: [m.padded(len(table)).on(used) for m in ms] for name, ms in models.items()}
        table = table.iloc[used]
        splits = (
            (search.features.values[:, used], search.labels),
            (search.calculator.values(table, validation), validation.label),
        )
        self.curve = pd.concat(selection_curve(name, ms, *splits) for name, ms in models.items())
        self.steps = [
            Step(_logs(model, parts, splits), dict(_watched(model, table, splits[0][0])))
            for model, (_, parts) in zip(models["greedy"], path, strict=True)
        ]


class SearchedTerms(SearchedConcepts):
    """Gives the terms themselves. Under a risk head, this is logistic regression."""

    has_concepts = False


def _logs(model: TermModel, parts: dict[str, float], splits: Any) -> dict[str, float]:
    (train, labels), (held_out, held_out_labels) = splits
    means = {name: value / len(labels) for name, value in parts.items()}
    return {
        "loss": sum(means.values()),
        **means,
        "auroc": float(auroc(labels, model.logits(train))),
        "val_auroc": float(auroc(held_out_labels, model.logits(held_out))),
    }


def _watched(model: TermModel, table: pd.DataFrame, features: Floats) -> Iterator[tuple[str, Any]]:
    terms = model.terms()
    yield "weights/terms", model.kernel[*terms.T]
    for row in table.iloc[terms[:, 0]].to_dict("records"):
        for column in ("window_hours", "threshold"):
            if not pd.isna(row[column]):
                yield f"{column}/{row['variable']} {row['summary']}", row[column]
    correlations = pd.DataFrame(model.activations(features)).corr().fillna(0).to_numpy()
    for j, k in combinations(range(min(model.concepts, 8)), 2):
        yield f"concept_similarity/{j + 1} and {k + 1}", correlations[j, k]
