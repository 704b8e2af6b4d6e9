"""A mixture of linear experts on the encoding."""

from typing import Any

import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.metrics import class_metrics
from clinzoo.heads.base import Arrays, Head, Monitor, Tensors
from clinzoo.heads.classes import accuracy_monitor, class_columns
from clinzoo.heads.em import fit_em
from clinzoo.layers import MixtureOfExperts
from clinzoo.layers.tensor import Tensor


class Mixture(Head):
    """`settings.experts` gives the branches at each level: (2, 3) is two mixtures of three."""

    served = ("risk", "probabilities", "gates")

    def build(self, encoding: Tensor, train: Cohort) -> dict[str, Tensor]:
        classes = len(self.schema.class_names)

        def level(branches: tuple[int, ...], **kwargs: Any) -> MixtureOfExperts:
            count, below = branches[0], branches[1:]
            experts = (
                [level(below, name=f"mixture_{i + 1}") for i in range(count)] if below else count
            )
            return MixtureOfExperts(experts, classes, "softmax", self.settings.gating, **kwargs)

        self.layers = [level(self.settings.experts, return_gates=True, name="mixture")]
        probabilities, gates = self.layers[0](encoding)
        risk = {"risk": probabilities[:, 1]} if classes == 2 else {}
        return {**risk, "probabilities": probabilities, "gates": gates}

    def targets(self, cohort: Cohort) -> Arrays:
        return {"label": cohort.label.astype(np.int32)}

    def losses(self, targets: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        likelihood = ops.take_along_axis(
            outputs["probabilities"], targets["label"][:, None], axis=1
        )
        return {"cross_entropy": -ops.mean(ops.log(ops.maximum(likelihood, 1e-12)))}

    def monitors(self) -> list[Monitor]:
        return accuracy_monitor()

    @property
    def solves_itself(self) -> bool:
        return self.settings.fit_by == "em"

    def solve(self, encoding: NDArray[Any], train: Cohort) -> pd.DataFrame:
        history = fit_em(
            self.layers[0], encoding, train.label, iterations=self.settings.epochs or 1
        )
        return pd.DataFrame({"epoch": np.arange(len(history)), "loss": np.negative(history)})

    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        table = class_columns(outputs["probabilities"], cohort)
        table = table.drop(columns=["prediction"] if "risk" in table else [])
        gates = {f"gate_{at + 1}": gate for at, gate in enumerate(outputs["gates"].T)}
        return table.assign(handled_by=outputs["gates"].argmax(axis=1) + 1, **gates)

    def score(self, outputs: Arrays, cohort: Cohort) -> dict[str, Any]:
        return class_metrics(
            cohort.label, outputs["probabilities"], cohort.patients, self.settings.seed
        )

    def tables(self, outputs: Arrays, test: Cohort) -> dict[str, pd.DataFrame]:
        """Which cases each expert handles: how many, how well, and what sets them apart."""
        right = outputs["probabilities"].argmax(axis=1) == test.label
        static = pd.DataFrame(test.static, columns=list(test.static_names))
        for name, levels in test.categories.items():
            column = static.pop(name)
            static = static.assign(
                **{f"{name} is {level}": column == code for level, code in levels.items()}
            )
        rows = []
        for at in range(outputs["gates"].shape[1]):
            own = outputs["gates"].argmax(axis=1) == at
            means = static[own].mean()
            apart = ((means - static.mean()) / static.std()).abs().dropna().nlargest(3)
            typical = [
                f"{n}: mean {means[n]:.3g} against {static[n].mean():.3g}"
                for n in apart.index[apart > 0.2]
            ]
            rows.append(
                (
                    at + 1,
                    own.sum(),
                    own.mean(),
                    right[own].mean() if own.any() else np.nan,
                    "; ".join(typical),
                )
            )
        return {
            "experts": pd.DataFrame(
                rows, columns=["expert", "cases", "share", "accuracy", "description"]
            )
        }
