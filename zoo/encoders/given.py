"""Terms that someone has listed. Only their weights are fitted."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.objective import Objective
from clinzoo.concepts.search import Search
from clinzoo.concepts.selection import varies
from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.progress import stage
from clinzoo.datasets.schema import Schema
from clinzoo.encoders.terms import TermEncoder
from clinzoo.settings import Settings


class GivenTerms(TermEncoder):
    """Fits to the same targets as a search would. A term with a `weight` keeps it."""

    solves_itself = True

    def __init__(
        self, schema: Schema, settings: Settings, given: pd.DataFrame, has_concepts: bool
    ) -> None:
        super().__init__(schema, settings)
        self.given, self.has_concepts = given, has_concepts

    def build(self, train: Cohort) -> None:
        return

    def solve(self, train: Cohort, validation: Cohort | None) -> Readout:
        with stage(f"Refitting on {len(train):,} cases"), threadpool_limits(1):
            search = Search(self.schema, self.settings, train)
            features = search.calculator.features(self.given)
            if len(constant := self.given["description"][~varies(features.values)]):
                raise InputError(
                    f"{listing(constant)} is the same for every training case. Change or delete it."
                )
            concept, names = pd.factorize(self.given["concept"])
            terms = np.column_stack([np.arange(len(concept)), concept])
            typed, signs = self.given["weight"].to_numpy(), search.constraints.signs_of(self.given)
            kernel = np.zeros((len(terms), len(names)))
            kernel[*terms.T] = np.where(np.isnan(typed), np.where(signs < 0, -1e-3, 1e-3), typed)
            # Correlation goes unpenalised: whoever moves a term means it to count there.
            balanced = self.has_concepts and self.settings.class_weights
            objective = Objective(
                features.values, search.targets, self.settings.refit_ridge, balanced, signs=signs
            )
            model = objective.refit(
                TermModel.of(kernel, self.has_concepts), terms[~np.isnan(typed)]
            ).model
            if self.has_concepts:  # without, it would change the weights that were typed
                model = search.calibrated(model, features)
        return self.keep(model, features.table, list(names))
