"""The black-box baseline: an LSTM on values, masks and statics."""

import keras
import numpy as np

from clinzoo.datasets.cohort import Cohort
from clinzoo.inputs import scaled_series_inputs
from clinzoo.layers import CarryForward
from clinzoo.layers.seeds import Seeds
from clinzoo.settings.networks import RecurrentSettings


def lstm(train: Cohort, settings: RecurrentSettings, seeds: Seeds) -> keras.Model:
    """Reads each step's last known z-scores, its mask and the statics; gives the last state."""
    inputs, series, statics = scaled_series_inputs(train)
    parts = [CarryForward()(series), keras.layers.RepeatVector(train.steps)(statics)]
    sequence = seeds.dropout(settings.dropout)(keras.layers.Concatenate()(parts))
    layer = keras.layers.LSTM(
        settings.units,
        kernel_initializer=seeds.glorot(),
        recurrent_initializer=seeds.orthogonal(),
        kernel_regularizer=keras.regularizers.L2(settings.l2),
        seed=seeds.draw(),
        name="lstm",
    )
    state = seeds.dropout(settings.dropout)(layer(sequence))
    # Chrono initialisation (Tallec and Ollivier 2018) starts each unit as a running mean over its
    # own span, from one step to all of them. With the usual forget bias of 1, a few thousand stays
    # are too few to learn to remember the first day.
    forget = np.log(np.linspace(1, train.steps, settings.units))
    layer.cell.bias.assign(np.concatenate([-forget, forget, 0 * forget, 0 * forget]))
    return keras.Model(inputs, {"encoding": state}, name="encoder")
