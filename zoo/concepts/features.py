"""Every candidate feature of a cohort: each summary of each variable, and the statics."""

import keras
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import apply, raw_inputs, static_layer, static_terms
from clinzoo.layers import SoftWindowSummary, Standardize
from clinzoo.layers.summaries import SUMMARIES
from clinzoo.layers.tensor import Tensor


class FeatureBank:
    """The layers from raw inputs to z-scored features, and what each feature is."""

    def __init__(self, schema: Schema, initial_window: float) -> None:
        self.schema = schema
        self.summary = SoftWindowSummary(
            list(SUMMARIES), schema.step_hours, initial_window, log_skewed=True, name="summary"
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
        self.rescale(train)

    def harden(self, softness: float) -> None:
        """Makes windows whole and thresholds short to print, so that what is printed is used."""
        self.summary.set_temperatures(0, softness)
        self.summary.harden()
        values = self.summary.standardize
        clinical = values.to_clinical(self.summary.thresholds.numpy())
        # One unit in the last place is at most a tenth of a standard deviation.
        spread = values.to_clinical(self.summary.thresholds.numpy() + 1) - clinical
        digits = 10.0 ** np.ceil(1 - np.log10(spread))
        self._thresholds = np.round(clinical * digits) / digits
        self.summary.thresholds.assign(values(self._thresholds))

    def values(self, cohort: Cohort) -> NDArray[np.float32]:
        """Returns the features, `[cases, features]`."""
        features = apply(self.unscaled, cohort)["features"]
        return np.asarray(keras.ops.convert_to_numpy(self.standardize(features)))

    def describe(self) -> pd.DataFrame:
        """Returns one row a feature, with all that is needed to compute it. Call `harden` first."""
        series = pd.DataFrame(self.summary.describe(self.schema.variables))
        thresholded = series["threshold"].notna()
        series.loc[thresholded, "threshold"] = self._thresholds.ravel()
        series.loc[thresholded, "softness"] = round(float(self.summary.temperatures[1]), 6)
        for name, vector in self.summary.standardize.statistics().items():
            series[f"value_{name}"] = np.tile(vector, len(SUMMARIES))
        static = pd.DataFrame(static_terms(self.schema), columns=["variable", "category"])
        static["summary"] = np.where(static["category"].isna(), "value", "category")
        for name, vector in self.statics.standardize.statistics().items():
            static[f"value_{name}"] = vector
        table = pd.concat([series, static], ignore_index=True)
        _, table["term_center"], table["term_scale"] = self.standardize.statistics().values()
        return table.assign(clip=self.standardize.clip)

    def rescale(self, train: Cohort) -> None:
        """Makes the features z-scores under the current windows."""
        self.standardize.adapt(apply(self.unscaled, train)["features"])
