"""The concept bottleneck of Wu et al. (2022), over summaries with learned windows."""

from itertools import combinations
from typing import Any

import keras

from clinzoo.concepts.sparse import Readout, TermModel
from clinzoo.datasets.schema import Schema
from clinzoo.encoders.base import Encoder
from clinzoo.encoders.searched import SearchedConcepts
from clinzoo.encoders.windowed import Windowed
from clinzoo.layers import ConceptBottleneck
from clinzoo.layers.tensor import Tensor
from clinzoo.settings import Settings


def cbm(schema: Schema, settings: Settings) -> Encoder:
    """Returns the encoder of the settings' recipe."""
    return (SearchedConcepts if settings.recipe == "search" else Cbm)(schema, settings)


class Cbm(Windowed):
    """Gives K concept activations, each a logistic function of some summaries."""

    def encode(self, features: Tensor) -> dict[str, Tensor]:
        settings = self.settings
        self.bottleneck = ConceptBottleneck(
            settings.concepts,
            settings.l1 or 0.0,
            settings.cosine,
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
            name="bottleneck",
        )
        concepts = self.bottleneck(features)
        return {"encoding": concepts, "concepts": concepts}

    def penalties(self, head_weights: Tensor) -> dict[str, Tensor]:
        return self.bottleneck.penalties()

    def watched(self) -> dict[str, Any]:
        cosines = keras.ops.convert_to_numpy(self.bottleneck.similarity())
        pairs = combinations(range(min(len(cosines), 8)), 2)
        similarity = {f"concept_similarity/{j + 1} and {k + 1}": cosines[j, k] for j, k in pairs}
        return super().watched() | similarity

    def dense_model(self, readout: Readout) -> TermModel:
        kernel = keras.ops.convert_to_numpy(self.bottleneck.active_kernel)
        bias = self.bottleneck.bias.numpy()
        return TermModel(kernel.astype(float), bias.astype(float), readout, squashed=True)
