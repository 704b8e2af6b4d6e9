"""The recipes that use gradient descent: learn windows, harden them, keep a few terms."""

from abc import abstractmethod
from typing import Any

import keras
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from clinzoo.concepts.calculator import Calculator, Features
from clinzoo.concepts.constraints import Constraints
from clinzoo.concepts.features import FeatureBank
from clinzoo.concepts.objective import Objective
from clinzoo.concepts.selection import METHODS, Problem, heaviest, selection_curve, varies
from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.concepts.teacher import teacher_targets
from clinzoo.concepts.vocabulary import SHARP
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError
from clinzoo.datasets.progress import stage
from clinzoo.encoders.terms import TermEncoder
from clinzoo.inputs import raw_inputs
from clinzoo.layers.summaries import PAPER_SUMMARIES, SUMMARIES
from clinzoo.layers.tensor import Tensor

_PAPER_FEATURES = (*PAPER_SUMMARIES, "latest", "latest_mask")


class Windowed(TermEncoder):
    """Trains on every summary of every variable, and ends as a network of the chosen terms.

    Attributes:
        candidates: After `finalize`, every term.
        problem: What was selected from.
        paths: By method, the models of 1, 2, 3, ... terms. The first method's last one is kept.
    """

    @abstractmethod
    def encode(self, features: Tensor) -> dict[str, Tensor]:
        """Returns the named outputs of the dense network."""

    @abstractmethod
    def dense_model(self, readout: Readout) -> TermModel:
        """Returns the trained weights, from the features to the logit."""

    def build(self, train: Cohort) -> None:
        self.warmup_epochs = min(self.settings.anneal_epochs, (self.settings.epochs or 1) - 1)
        self.bank = FeatureBank(
            self.schema,
            self.settings.initial_window,
            _PAPER_FEATURES if self.settings.recipe == "paper" else tuple(SUMMARIES),
            bool(self.settings.log_scales),
        )
        self.begin_epoch(0)
        self.bank.adapt(train)
        inputs = raw_inputs(self.schema)
        self.network = keras.Model(inputs, self.encode(self.bank(inputs)), name="encoder")

    def begin_epoch(self, epoch: int) -> None:
        progress = min(epoch / self.warmup_epochs, 1) if self.warmup_epochs else 1
        for_start = np.array([max(self.schema.steps / 24, 0.5), 0.5])  # windows, thresholds
        temperatures = for_start * (SHARP / for_start) ** progress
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
        method = str(self.settings.selection)
        # The matrices are small, so more threads only wait for each other.
        with stage("Selecting terms"), threadpool_limits(1):
            calculator = Calculator(self.schema, train, bool(self.settings.log_scales))
            features = calculator.features(self.bank.hardened(calculator))
            self.problem = self._problem(readout, features, train)
            self.paths = paths = {
                name: [at.model for at in METHODS[name](self.problem)]
                for name in (method, "greedy" if method == "weight" else "weight")
            }
            held_out = calculator.values(features.table, validation), validation.label
            self.curve = pd.concat(
                selection_curve(name, path, (features.values, train.label), held_out)
                for name, path in paths.items()
            )
        self.candidates = features.table
        return self.keep(paths[method][-1].tidied(), features.table)

    def _problem(self, readout: Readout, features: Features, train: Cohort) -> Problem:
        settings = self.settings
        # The windows have moved since the features were scaled, and a weight is per deviation.
        dense = self.dense_model(readout).moved(self.bank.values(train), features.values).tidied()
        allowed = Constraints.of(settings, self.schema).allows(features.table)
        terms = settings.terms or (10 * dense.concepts if dense.squashed else 40)
        if not len(pool := heaviest(dense, allowed & varies(features.values), terms)):
            raise InputError(f"The cases of {train.origin.source} are all alike. Check its values.")
        known = Features(features.table[allowed], features.values[:, allowed])
        targets = teacher_targets(known, train, settings)
        objective = Objective(features.values, targets, settings.refit_ridge)
        return Problem(objective, train.label, dense, pool, terms, settings.recipe == "paper")
