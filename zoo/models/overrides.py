"""Setting a concept for a case at prediction time."""

import keras
from keras import ops

from clinzoo.concepts.overrides import OVERRIDES
from clinzoo.inputs import CONTEXT, EXPERT
from clinzoo.layers.tensor import Tensor


def overridable(model: keras.Model) -> keras.Model:
    """Returns the model with one more input, `[cases, concepts]`, where NaN keeps its own."""
    own, further = model.output["concepts"], beside_concepts(model)
    given = keras.Input(own.shape[1:], name=OVERRIDES)
    concepts = ops.where(ops.isnan(given), own, given)
    answers = after_concepts(model)([concepts, *further] if further else concepts)
    return keras.Model({**model.input, OVERRIDES: given}, {**answers, "concepts": concepts})


def beside_concepts(model: keras.Model) -> list[Tensor]:
    """Returns what else a head reads: a gate's context, or a clinician's judgement."""
    return [layer.output for layer in model.layers if layer.name in (CONTEXT, EXPERT)]


def after_concepts(model: keras.Model) -> keras.Model:
    """Returns the part of a model that makes its other outputs of its concepts, and of that."""
    own, further = model.output["concepts"], beside_concepts(model)
    outputs = {name: tensor for name, tensor in model.output.items() if name != "concepts"}
    return keras.Model([own, *further] if further else own, outputs, name="head")
