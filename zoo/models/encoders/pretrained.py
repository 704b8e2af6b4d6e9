"""An ImageNet backbone from keras-hub, frozen or fine-tuned."""

import keras
from keras import ops

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import BACKBONE_FEATURES, raw_inputs, standardized
from clinzoo.layers import FitImage
from clinzoo.layers.seeds import Seeds
from clinzoo.runtime.errors import InputError, require
from clinzoo.runtime.progress import stage
from clinzoo.settings.networks import PretrainedSettings

# A backbone shrinks an image 32-fold, and would leave a single place of a thumbnail.
_LEAST_SIDE = 64


def pretrained(train: Cohort, settings: PretrainedSettings, seeds: Seeds) -> keras.Model:
    """Gives a hidden layer on the backbone's pooled features."""
    side = max(train.image_size, _LEAST_SIDE)
    backbone, rescale = _load(settings.backbone, side)
    for layer in backbone.layers:
        # Small batches of other images would spoil the normalisation's statistics.
        normalises = isinstance(layer, keras.layers.BatchNormalization)
        layer.trainable = settings.fine_tune and not normalises
    inputs = raw_inputs(Schema.of(train))
    pixels = keras.layers.Resizing(side, side)(FitImage(train.image_size)(inputs["image"]))
    maps = backbone(rescale(pixels))
    pooled = ops.mean(maps, axis=tuple(range(1, len(maps.shape) - 1)))
    features = standardized(pooled, inputs, train, name=BACKBONE_FEATURES)
    ridge = keras.regularizers.L2(settings.l2)
    hidden = seeds.dense(settings.units, "relu", kernel_regularizer=ridge, name="hidden")
    encoding = hidden(seeds.dropout(settings.dropout)(features))
    return keras.Model(inputs, {"encoding": encoding}, name="encoder")


def _load(preset: str, side: int) -> tuple[keras.Model, keras.layers.Layer]:
    """The backbone as a plain model, which a run opens without keras-hub, and its pixel scaling."""
    keras_hub = require("keras_hub", "pretrained", "--encoder pretrained")
    with stage(f"Loading {preset}"):
        try:
            backbone = keras_hub.models.Backbone.from_preset(preset, image_shape=(side, side, 3))
            converter = keras_hub.layers.ImageConverter.from_preset(preset)
        # It passes on the errors of each hub's client.
        except Exception as error:
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise InputError(
                f"Could not load the backbone {preset} ({cause}). Check the connection, or give "
                "--backbone the folder of an image preset."
            ) from None
    rescale = keras.layers.Rescaling(converter.scale or 1.0, converter.offset or 0.0)
    return keras.Model(backbone.input, backbone.output, name="backbone"), rescale
