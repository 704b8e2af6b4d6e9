"""The rows of predictions.csv."""

import keras
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.heads.base import Head
from clinzoo.inputs import apply


def predict(model: keras.Model, head: Head, cohort: Cohort) -> pd.DataFrame:
    """Returns each case's id, the head's columns, and any concept activations."""
    outputs = apply(model, cohort)
    table = head.columns(outputs, cohort)
    table.insert(0, "id", cohort.ids)
    if "concepts" in outputs:
        table = table.join(
            pd.DataFrame(outputs["concepts"]).rename(columns=lambda k: f"concept_{k + 1}")
        )
    return table
