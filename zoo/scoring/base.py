"""What a run needs to know of a head's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.distinctness import concept_metrics
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.evaluation.comparison import Answers, compare
from clinzoo.settings import Settings

Arrays = Mapping[str, NDArray[Any]]


class Scorer(ABC):
    """Makes columns and figures of a model's named outputs."""

    def __init__(self, schema: Schema, settings: Settings) -> None:
        self.schema = schema
        self.settings = settings

    def case_of(self, cohort: Cohort) -> NDArray[np.intp]:
        """Returns the position in the cohort of the case that each row of the outputs is about."""
        return np.arange(len(cohort))

    def compare(self, models: Mapping[str, Answers]) -> pd.DataFrame:
        """Returns the rows of comparison.csv for some models, of which this is the first."""
        return compare(models, self.settings.seed)

    @abstractmethod
    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        """Returns the head's columns of predictions.csv."""

    @abstractmethod
    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        """Returns the head's metrics on one split."""

    def metrics(
        self, outputs: Arrays, cohort: Cohort, terms: pd.DataFrame | None
    ) -> dict[str, Any]:
        """Returns one split's entry of metrics.json: the head's, and those of any concepts.csv."""
        own = self.score(outputs, cohort)
        return own if terms is None else own | concept_metrics(terms, outputs.get("concepts"))

    def outcomes(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        """Returns the binary `label` and the `score` that its AUROC is about, if it has one.

        The index holds each row's position in the cohort.
        """
        return pd.DataFrame({"label": cohort.label, "score": outputs.get("risk")})

    def tables(self, outputs: Arrays, test: Cohort) -> dict[str, pd.DataFrame]:
        """Returns further tables about the test split, by file stem."""
        return {}
