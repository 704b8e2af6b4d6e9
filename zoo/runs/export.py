"""The final model as a SavedModel, which needs only TensorFlow to load."""

from pathlib import Path

import keras
import tensorflow as tf


def export(model: keras.Model, folder: Path) -> None:
    """Writes the `serving_default` signature: named raw inputs, any batch size, named outputs."""
    specs = {name: tf.TensorSpec(x.shape, tf.float32, name) for name, x in model.input.items()}
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda inputs: model(inputs, training=False), [specs])
    archive.write_out(str(folder), verbose=False)
