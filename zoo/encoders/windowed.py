"""What the `summaries` and `cbm` encoders share: learn windows, harden them, keep a few terms."""

from abc import abstractmethod
from typing import Any

import keras
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.features import FeatureBank
from clinzoo.concepts.network import term_network
from clinzoo.concepts.selection import Problem, select_terms
from clinzoo.concepts.sparse import Floats, Readout, TermModel
from clinzoo.concepts.table import concept_table, with_readout
from clinzoo.concepts.teacher import teacher_risks
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import stage
from clinzoo.encoders.base import Encoder
from clinzoo.inputs import raw_inputs
from clinzoo.layers.tensor import Tensor

_FINAL_TEMPERATURE = 0.1


class Windowed(Encoder):
    """Trains on every summary of every variable, and ends as a network of the chosen terms."""

    selects_terms = True

    @abstractmethod
    def encode(self, features: Tensor) -> dict[str, Tensor]:
        """Returns the named outputs of the dense network."""

    @abstractmethod
    def dense_model(self, readout: Readout) -> TermModel:
        """Returns the trained weights, from the features to the logit."""

    def build(self, train: Cohort) -> None:
        self.warmup_epochs = min(self.settings.anneal_epochs, (self.settings.epochs or 1) - 1)
        self.bank = FeatureBank(self.schema, self.settings.initial_window)
        self.begin_epoch(0)
        self.bank.adapt(train)
        inputs = raw_inputs(self.schema)
        self.network = keras.Model(inputs, self.encode(self.bank(inputs)), name="encoder")

    def begin_epoch(self, epoch: int) -> None:
        progress = min(epoch / self.warmup_epochs, 1) if self.warmup_epochs else 1
        for_start = np.array([max(self.schema.steps / 24, 0.5), 0.5])  # windows, thresholds
        temperatures = for_start * (_FINAL_TEMPERATURE / for_start) ** progress
        self.bank.summary.set_temperatures(*temperatures)

    def watched(self) -> dict[str, Any]:
        learned = pd.DataFrame(self.bank.summary.describe(self.schema.variables))
        means = learned[learned["summary"] == "mean"]
        shares = learned.dropna(subset="threshold")
        return {
            "temperature/window": float(self.bank.summary.temperatures[0]),
            "temperature/threshold": float(self.bank.summary.temperatures[1]),
            "window_hours/all": learned["window_hours"].dropna().to_numpy(),
            **{f"window_hours/{r.variable} mean": r.window_hours for r in means.itertuples()},
            **{f"threshold/{r.variable} {r.summary}": r.threshold for r in shares.itertuples()},
        }

    def finalize(self, readout: Readout, train: Cohort, validation: Cohort) -> Readout:
        # The matrices are small, so more threads only wait for each other.
        with stage("Selecting terms"), threadpool_limits(1):
            problem = self._problem(readout, train)
            held_out = self.bank.values(validation), validation.label
            sparse, self.curve = select_terms(problem, self.settings.selection, held_out)
        sparse = sparse.tidied()
        self.terms = concept_table(sparse, self.bank.describe(), self.schema)
        self.network = term_network(
            self.terms, self.schema, sparse.concepts if sparse.squashed else 0
        )
        return sparse.readout_on_encoding()

    def tables(self, readout: Readout | None) -> dict[str, pd.DataFrame]:
        concepts = with_readout(self.terms, readout) if readout else self.terms
        return {"concepts": concepts, "selection": self.curve}

    def _problem(self, readout: Readout, train: Cohort) -> Problem:
        settings = self.settings
        self.bank.harden(_FINAL_TEMPERATURE)
        # The windows have moved since the features were scaled, and a weight is per deviation.
        as_trained = self.bank.values(train)
        self.bank.rescale(train)
        features = self.bank.values(train)
        dense = self.dense_model(readout).moved(as_trained, features)
        targets: Floats = train.label
        if settings.teacher_share:
            risks = teacher_risks(features, train.label, train.patients, settings.seed)
            targets = settings.teacher_share * risks + (1 - settings.teacher_share) * train.label
        terms = settings.terms or (10 * dense.concepts if dense.squashed else 40)
        problem = Problem(dense, features, train.label, targets, terms, settings.refit_ridge)
        if not len(problem.candidates()):
            raise InputError(f"The cases of {train.origin.source} are all alike. Check its values.")
        return problem
