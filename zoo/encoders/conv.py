"""A small convolutional network, which trains on two cores."""

import keras
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.encoders.base import Encoder
from clinzoo.inputs import raw_inputs, standardized
from clinzoo.layers import FitImage, RadialSpectrum
from clinzoo.layers.tensor import Tensor

_FILTERS = (16, 32, 64)
_LAST_SIDE = 4


class Conv(Encoder):
    """Gives one hidden layer on what the image shows, beside one on how sharp it is."""

    averaging = 0.98

    def build(self, train: Cohort) -> None:
        inputs = raw_inputs(self.schema)
        pixels = FitImage(self.schema.image_size)(inputs["image"])
        spectrum = standardized(RadialSpectrum()(pixels), inputs, train)
        # The rings rise and fall together with contrast, and their differences tell the sharpness.
        steps = standardized(spectrum[:, 1:] - spectrum[:, :-1], inputs, train)
        sharpness = keras.layers.Dense(32, "relu", name="sharpness")
        parts = [self._content(pixels), sharpness(ops.concatenate([spectrum, steps], axis=-1))]
        self.network = keras.Model(inputs, {"encoding": ops.concatenate(parts, -1)}, name="encoder")

    def _content(self, pixels: Tensor) -> Tensor:
        maps, stage = keras.layers.Rescaling(1 / 64, -2)(pixels), 0
        while maps.shape[1] > _LAST_SIDE:
            filters = _FILTERS[min(stage, len(_FILTERS) - 1)]
            strides = 2 if maps.shape[1] > 32 else 1
            stage += 1
            maps = keras.layers.Conv2D(filters, 3, strides, "same", name=f"conv_{stage}")(maps)
            maps = ops.relu(keras.layers.MaxPooling2D(padding="same")(maps))
        self.hidden = keras.layers.Dense(self.settings.units, "relu", name="content")
        return self.hidden(
            keras.layers.Dropout(self.settings.dropout)(keras.layers.Flatten()(maps))
        )

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        return {"l2": keras.regularizers.L2(self.settings.l2)(self.hidden.kernel)}
