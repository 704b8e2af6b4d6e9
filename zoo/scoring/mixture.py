"""A mixture's answers, and which expert gave them."""

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.scoring.base import Arrays
from clinzoo.scoring.classes import ClassScorer


class MixtureScorer(ClassScorer):
    def columns(self, outputs: Arrays, cohort: Cohort) -> pd.DataFrame:
        table = super().columns(outputs, cohort)
        table = table.drop(columns=["prediction"] if "risk" in table else [])
        gates = {f"gate_{at + 1}": gate for at, gate in enumerate(outputs["gates"].T)}
        return table.assign(handled_by=outputs["gates"].argmax(axis=1) + 1, **gates)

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
            accuracy = right[own].mean() if own.any() else np.nan
            rows.append((at + 1, own.sum(), own.mean(), accuracy, "; ".join(typical)))
        columns = ["expert", "cases", "share", "accuracy", "description"]
        return {"experts": pd.DataFrame(rows, columns=columns)}
