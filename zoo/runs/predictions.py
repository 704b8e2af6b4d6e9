"""A model's outputs, as the rows of predictions.csv and for comparing."""

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.evaluation.comparison import Answers
from clinzoo.scoring.base import Arrays, Scorer


def answers(outputs: Arrays, head: Scorer, cohort: Cohort) -> Answers:
    """Returns what a comparison or a report needs of a model's outputs."""
    return Answers(cohort, outputs, head.outcomes(outputs, cohort))


def prediction_table(outputs: Arrays, head: Scorer, cohort: Cohort) -> pd.DataFrame:
    """Returns each case's id, the head's columns, and any points or concept activations."""
    table = head.columns(outputs, cohort)
    table.insert(0, "id", cohort.ids[head.case_of(cohort)])
    if "points" in outputs:
        table["points"] = outputs["points"].round().astype(int)
    concepts = outputs.get("concepts", np.zeros((0, 0))).T
    return table.assign(**{f"concept_{k}": values for k, values in enumerate(concepts, 1)})
