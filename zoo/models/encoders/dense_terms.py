"""Every summary of every variable, alone or under the concept bottleneck of Wu et al. (2022)."""

import keras

from clinzoo.concepts.term_model import Term
from clinzoo.concepts.windows import every_term
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.inputs import apply
from clinzoo.layers import AnnealWindows, ConceptBottleneck
from clinzoo.layers.seeds import Seeds
from clinzoo.models.terms import TermLayers
from clinzoo.settings.terms import ConceptGradientSettings, GradientSettings


def summaries(train: Cohort, settings: GradientSettings, seeds: Seeds) -> keras.Model:
    """Gives the terms themselves. Under a risk head, this is logistic regression."""
    layers = _adapted_layers(train, settings)
    return keras.Model(layers.inputs, {"encoding": layers.scores}, name="encoder")


def concepts(train: Cohort, settings: ConceptGradientSettings, seeds: Seeds) -> keras.Model:
    """Gives K concept activations, each a logistic function of the terms."""
    layers = _adapted_layers(train, settings)
    bottleneck = ConceptBottleneck(
        settings.concepts,
        settings.l1,
        settings.cosine,
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01, seed=seeds.draw()),
        name="concepts",
    )
    activations = bottleneck(layers.scores)
    outputs = {"encoding": activations, "concepts": activations}
    return keras.Model(layers.inputs, outputs, name="encoder")


def _adapted_layers(train: Cohort, settings: GradientSettings) -> TermLayers:
    """Fits the scales of the values, and of the terms under their first, soft windows."""
    schema = Schema.of(train)
    terms = [Term.of(row) for row in every_term(schema, settings).to_dict("records")]
    layers = TermLayers(
        terms, schema, initial_window=settings.initial_window, log_skewed=settings.log_scales
    )
    if layers.summary:
        AnnealWindows(layers.summary, settings.anneal_epochs).on_epoch_begin(0)
        layers.summary.adapt(train.series)
    layers.statics.adapt(train.static)
    unscaled = keras.Model(layers.inputs, {"terms": layers.unscaled})
    layers.standardize.adapt(apply(unscaled, train)["terms"])
    return layers
