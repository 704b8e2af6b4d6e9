"""Keras layers, regularizers and losses, each usable alone. Importing this registers them."""

from clinzoo.layers.carry_forward import CarryForward
from clinzoo.layers.concept_bottleneck import ConceptBottleneck
from clinzoo.layers.cosine_overlap import CosineOverlap
from clinzoo.layers.defer_gate import DeferGate
from clinzoo.layers.deferral_losses import (
    disparate_impact,
    mixture_loss,
    one_vs_all_loss,
    realizable_loss,
    softmax_surrogate_loss,
)
from clinzoo.layers.fit_image import FitImage
from clinzoo.layers.grade_uncertainty import GradeUncertainty
from clinzoo.layers.horseshoe import Horseshoe
from clinzoo.layers.mixture_of_experts import MixtureOfExperts
from clinzoo.layers.operating_point import OperatingPoint
from clinzoo.layers.quantile_ramps import QuantileRamps
from clinzoo.layers.radial_spectrum import RadialSpectrum
from clinzoo.layers.soft_window_summary import SoftWindowSummary
from clinzoo.layers.standardize import Standardize
from clinzoo.layers.static_features import StaticFeatures
from clinzoo.layers.term_summary import TermSummary

__all__ = [
    "CarryForward",
    "ConceptBottleneck",
    "CosineOverlap",
    "DeferGate",
    "FitImage",
    "GradeUncertainty",
    "Horseshoe",
    "MixtureOfExperts",
    "OperatingPoint",
    "QuantileRamps",
    "RadialSpectrum",
    "SoftWindowSummary",
    "Standardize",
    "StaticFeatures",
    "TermSummary",
    "disparate_impact",
    "mixture_loss",
    "one_vs_all_loss",
    "realizable_loss",
    "softmax_surrogate_loss",
]
