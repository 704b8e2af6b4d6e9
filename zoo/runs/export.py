"""The final model as a SavedModel, which needs only TensorFlow to load."""

from pathlib import Path

import keras
import tensorflow as tf

from clinzoo.concepts.overrides import OVERRIDES
from clinzoo.inputs import EXPERT
from clinzoo.models.overrides import after_concepts, beside_concepts, overridable
from clinzoo.runs.intake import Intake
from clinzoo.runs.signature import Endpoint, Signature, Tensors


def export(model: keras.Model, folder: Path, intake: Intake) -> None:
    """Writes the signatures, each of which takes named raw inputs and gives named outputs.

    `serving_default`, and for a model with concepts `override`, take any batch of cases in steps.
    A model of time series also has `observations`, which takes one stay's raw observations.
    """
    archive = keras.export.ExportArchive()
    archive.track(model)
    specs = {name: _spec(tensor, name) for name, tensor in model.input.items()}
    # The other signatures call this graph, which spares tracing the model again.
    serve = archive.add_endpoint("serve", model.__call__, [specs])
    if "concepts" in model.output:
        further = {OVERRIDES: _spec(model.output["concepts"], OVERRIDES)}
        archive.add_endpoint("override", _overriding(model, serve), [specs | further])
    if intake.schema.variables:
        signature = Signature(intake, serve, takes_expert=EXPERT in model.input)
        archive.add_endpoint("observations", signature.answer, [signature.specs])
    archive.write_out(str(folder), verbose=False)


def _spec(tensor: keras.KerasTensor, name: str) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tf.float32, name)


def _overriding(model: keras.Model, serve: Endpoint) -> Endpoint:
    if beside_concepts(model):  # which `serve` does not give
        return overridable(model).__call__
    head = after_concepts(model)

    def override(inputs: Tensors) -> Tensors:
        own = serve({name: inputs[name] for name in model.input})["concepts"]
        concepts = tf.where(tf.math.is_nan(inputs[OVERRIDES]), own, inputs[OVERRIDES])
        return {**head(concepts), "concepts": concepts}

    return override
