"""The black-box baseline: an LSTM on values, masks and statics."""

import keras
import numpy as np

from clinzoo.datasets.cohort import Cohort
from clinzoo.encoders.base import Encoder
from clinzoo.inputs import raw_inputs, static_layer, static_terms
from clinzoo.layers import CarryForward, Standardize
from clinzoo.layers.tensor import Tensor


class Lstm(Encoder):
    """Reads each step's last known z-scores, its mask and the statics; gives the last state."""

    averaging = 0.96

    def build(self, train: Cohort) -> None:
        inputs = raw_inputs(self.schema)
        standardize = Standardize(log_skewed=True, name="standardize")
        standardize.adapt(train.series)
        statics = static_layer(self.schema, static_terms(self.schema))
        statics.adapt(train.static)
        sequence = keras.layers.Concatenate()(
            [
                CarryForward()(standardize(inputs["series"])),
                keras.layers.RepeatVector(self.schema.steps)(statics(inputs["static"])),
            ]
        )
        sequence = keras.layers.Dropout(self.settings.dropout)(sequence)
        self.lstm = keras.layers.LSTM(self.settings.units, name="lstm")
        state = self.lstm(sequence)
        self._spread_memories()
        state = keras.layers.Dropout(self.settings.dropout)(state)
        self.network = keras.Model(inputs, {"encoding": state}, name="encoder")

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        return {"l2": keras.regularizers.L2(self.settings.l2)(self.lstm.cell.kernel)}

    def _spread_memories(self) -> None:
        """Starts each unit as a running mean over its own span, from one step to all of them.

        This is chrono initialisation (Tallec and Ollivier 2018). With the usual forget bias of 1,
        a few thousand stays are too few to learn to remember the first day.
        """
        forget = np.log(np.linspace(1, self.schema.steps, self.lstm.units))
        self.lstm.cell.bias.assign(np.concatenate([-forget, forget, 0 * forget, 0 * forget]))
