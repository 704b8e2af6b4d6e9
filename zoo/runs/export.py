"""The final model as a SavedModel, which needs only TensorFlow to load."""

from pathlib import Path

import keras
import tensorflow as tf

from clinzoo.concepts.overrides import overridable


def export(model: keras.Model, folder: Path) -> None:
    """Writes `serving_default`, and for a model with concepts the signature `override`.

    Each takes named raw inputs of any batch size, and gives named outputs.
    """
    models = {"serve": model} | (
        {"override": overridable(model)} if "concepts" in model.output else {}
    )
    archive = keras.export.ExportArchive()
    archive.track(model)  # which has all the weights of both
    for name, own in models.items():
        specs = {name: tf.TensorSpec(x.shape, tf.float32, name) for name, x in own.input.items()}
        archive.add_endpoint(name, own.__call__, [specs])
    archive.write_out(str(folder), verbose=False)
