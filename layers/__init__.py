"""Keras layers and regularizers, each usable alone. Importing this registers them for loading."""

from clinzoo.layers.carry_forward import CarryForward
from clinzoo.layers.concept_bottleneck import ConceptBottleneck
from clinzoo.layers.cosine_overlap import CosineOverlap
from clinzoo.layers.horseshoe import Horseshoe
from clinzoo.layers.soft_window_summary import SoftWindowSummary
from clinzoo.layers.standardize import Standardize
from clinzoo.layers.static_features import StaticFeatures
from clinzoo.layers.term_summary import TermSummary

__all__ = [
    "CarryForward",
    "ConceptBottleneck",
    "CosineOverlap",
    "Horseshoe",
    "SoftWindowSummary",
    "Standardize",
    "StaticFeatures",
    "TermSummary",
]
