"""The features that gradient descent sees: each summary of each variable, and the statics."""

import keras
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.concepts.calculator import Calculator
from clinzoo.concepts.vocabulary import SHARP
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import apply, raw_inputs, static_layer, static_terms
from clinzoo.layers import SoftWindowSummary, Standardize
from clinzoo.layers.summaries import SUMMARIES
from clinzoo.layers.tensor import Tensor


class FeatureBank:
    """The layers from raw inputs to z-scored features, and which term each feature is."""

    def __init__(
        self,
        schema: Schema,
        initial_window: float,
        summaries: tuple[str, ...] = tuple(SUMMARIES),
        log_skewed: bool = True,
    ) -> None:
        self.schema = schema
        self.summary = SoftWindowSummary(
            summaries, schema.step_hours, initial_window, log_skewed=log_skewed, name="summary"
        )
        self.statics = static_layer(schema, static_terms(schema))
        self.standardize = Standardize(name="standardize_features")
        inputs = raw_inputs(schema)
        parts = [self.summary(inputs["series"]), self.statics(inputs["static"])]
        self.unscaled = keras.Model(
            inputs, {"features": keras.layers.Concatenate()(parts)}, name="features"
        )

    def __call__(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.standardize(self.unscaled(inputs)["features"])

    def adapt(self, train: Cohort) -> None:
        """Fits the scales of the values, and of the features under the current windows."""
        self.summary.adapt(train.series)
        self.statics.adapt(train.static)
        self.standardize.adapt(apply(self.unscaled, train)["features"])

    def values(self, cohort: Cohort) -> NDArray[np.float32]:
        """Returns the features, `[cases, features]`."""
        features = apply(self.unscaled, cohort)["features"]
        return np.asarray(keras.ops.convert_to_numpy(self.standardize(features)))

    def hardened(self, calculator: Calculator) -> pd.DataFrame:
        """Makes windows whole and sharp, and returns the terms with thresholds short to print."""
        self.summary.harden()
        series = pd.DataFrame(self.summary.describe(self.schema.variables))
        thresholds = calculator.rounded(self.summary.thresholds.numpy())
        series.loc[series["threshold"].notna(), "threshold"] = thresholds.ravel()
        series["softness"] = np.where(series["threshold"].notna(), SHARP, np.nan)
        return pd.concat([series, calculator.statics], ignore_index=True)
