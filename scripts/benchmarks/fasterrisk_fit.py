"""Fit FasterRisk to the arrays in a folder, and leave its test risks there.

FasterRisk needs a NumPy before 2, so another environment's Python runs this file by itself.
"""

import sys
import time
from pathlib import Path

import numpy as np


def fit(folder: Path) -> None:
    from fasterrisk.fasterrisk import RiskScoreClassifier, RiskScoreOptimizer

    given = np.load(folder / "given.npz")
    most, start = int(given["most_points"]), time.perf_counter()
    optimizer = RiskScoreOptimizer(
        given["train"].astype(float),
        np.where(given["label"], 1, -1),
        k=int(given["steps"]),
        lb=-most,
        ub=most,
        group_sparsity=int(given["lines"]),
        featureIndex_to_groupIndex=given["line_of"],
    )
    optimizer.optimize()
    card = RiskScoreClassifier(*(part[0] for part in optimizer.get_models()))
    seconds = time.perf_counter() - start
    np.savez(folder / "found.npz", risk=card.predict_prob(given["test"]), seconds=seconds)


if __name__ == "__main__":
    fit(Path(sys.argv[1]))
