"""The models by name. A model is an encoder under a head; their code is imported on use."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from clinzoo.datasets.cohort import Cohort, Kind
from clinzoo.runtime.errors import InputError, unknown
from clinzoo.settings import heads, networks, terms
from clinzoo.settings.part import Part
from clinzoo.settings.training import DescentSettings


@dataclass(frozen=True)
class Encoder:
    """An entry of `ENCODERS`.

    Attributes:
        location: Its function in `models/encoders/`, from a cohort and settings to a Keras model.
        settings: Its settings class. An encoder of terms has one a recipe, the usual one first.
        model: The name under which `--model` offers it with a risk head, if it does.
        title: What a report calls that model.
        reads: The kind of data that it is made for.
    """

    location: str
    settings: type[DescentSettings] | Mapping[str, type[terms.TermSettings]]
    model: str | None = None
    title: str = ""
    reads: Kind = "time series"

    @property
    def recipes(self) -> Mapping[str, type[terms.TermSettings]]:
        return self.settings if isinstance(self.settings, Mapping) else {}

    @property
    def binary(self) -> bool:
        """Terms are chosen for the risk of one outcome, so their encoders need two classes."""
        return bool(self.recipes)

    def takes(self, kind: Kind) -> bool:
        """Says whether it can read this kind of data. Terms can also be a table's columns."""
        return kind == self.reads or (kind == "a table" and bool(self.recipes))

    def load(self) -> Any:
        return resolve_name(f"clinzoo.models.encoders.{self.location}")


@dataclass(frozen=True)
class Head:
    """An entry of `HEADS`.

    Attributes:
        location: Its module and the stem of its class names, in `models/` and in `scoring/`.
        settings: Its settings class.
        binary: Whether it needs exactly two classes.
        expert: Whether it needs an expert's answers.
        raters: Whether it needs several raters' grades.
    """

    location: str
    settings: type[Part] = Part
    binary: bool = False
    expert: bool = False
    raters: bool = False

    def check_targets(self, model: str, train: Cohort) -> None:
        """Refuses training cases that lack what this head learns from."""
        source = train.origin.source
        if self.expert and (train.expert is None or np.isnan(train.expert).all()):
            raise InputError(
                f"{model} learns from an expert's answers, and the training cases of {source} have "
                "none. Name their column with --expert-column, try --simulate-expert, or use "
                "--model reject, which needs no expert."
            )
        if self.raters and (train.votes is None or train.votes.sum(axis=1).max() < 2):
            raise InputError(
                f"{model} learns from cases with two or more raters, and {source} has none. Name "
                "the columns of their grades with --rater-columns."
            )

    def model_class(self) -> Any:
        return resolve_name(f"clinzoo.models.{self.location}Model")

    def scorer_class(self) -> Any:
        return resolve_name(f"clinzoo.scoring.{self.location}Scorer")


class Model(NamedTuple):
    """A model's heads, of which the first that fits is used, and any encoder of its own.

    A model without one takes the encoder that it `prefers` where that fits, and else the usual one.
    """

    title: str
    heads: tuple[str, ...]
    encoder: str | None = None
    prefers: str | None = None


_CONCEPT_RECIPES = {
    "search": terms.ConceptSearchSettings,
    "gradient": terms.ConceptGradientSettings,
    "paper": terms.ConceptPaperSettings,
}
_LINEAR_RECIPES = {
    "gradient": terms.LinearGradientSettings,
    "search": terms.SearchSettings,
    "paper": terms.LinearPaperSettings,
}

# For each kind of data, the first encoder that fits is the usual one.
ENCODERS = {
    "cbm": Encoder("dense_terms:concepts", _CONCEPT_RECIPES, "cbm", "Concept model"),
    "summaries": Encoder("dense_terms:summaries", _LINEAR_RECIPES, "logistic", "Logistic model"),
    "card": Encoder("bands:bands", {"card": terms.CardSettings}, "score", "Points card"),
    "lstm": Encoder("lstm:lstm", networks.RecurrentSettings, "lstm", "LSTM model"),
    "grud": Encoder("grud:grud", networks.RecurrentSettings, "grud", "GRU-D model"),
    "mlp": Encoder("mlp:mlp", networks.MlpSettings, reads="a table"),
    "conv": Encoder("conv:conv", networks.ConvSettings, reads="images"),
    "pretrained": Encoder("pretrained:pretrained", networks.PretrainedSettings, reads="images"),
}

HEADS = {
    "risk": Head("risk:Risk", heads.RiskSettings, binary=True),
    "classes": Head("classes:Class"),
    "moe": Head("mixture:Mixture", heads.MixtureSettings),
    "defer": Head("deferral:Defer", heads.DeferSettings, expert=True),
    "reject": Head("deferral:Reject", heads.DeferSettings),
    "combine": Head("combination:Combine", heads.ExpertSettings, expert=True),
    "dup": Head("opinions:Dup", heads.OpinionSettings, raters=True),
    "uvc": Head("opinions:Uvc", heads.OpinionSettings, raters=True),
}

# Each is a function in `recipes/`. `Architecture.fitted_by` says which a model gets.
RECIPES = {
    "descent": "descent:by_descent",
    "search": "search:by_search",
    "gradient": "gradient:by_gradient",
    "paper": "gradient:by_gradient",
    "card": "card:by_card",
    "em": "stages:by_em",
    "encoder first": "stages:encoder_first",
    "prelogits": "stages:on_prelogits",
    "combination": "combination:by_combination",
    "adaptation": "adaptation:by_adaptation",
}

MODELS = {
    **{
        encoder.model: Model(f"{encoder.title} of risk", ("risk",), name)
        for name, encoder in ENCODERS.items()
        if encoder.model
    },
    "classifier": Model("Classifier", ("risk", "classes")),
    "moe": Model("Mixture of experts", ("moe",)),
    "defer": Model("Model that defers to an expert", ("defer",)),
    "reject": Model("Model that rejects uncertain cases", ("reject",)),
    "combine": Model("Model and clinician together", ("combine",), prefers="cbm"),
    "dup": Model("Second opinions: direct uncertainty prediction", ("dup",)),
    "uvc": Model("Second opinions: uncertainty via classification", ("uvc",)),
}


def check_names(model: str, encoder: str | None) -> tuple[str, str | None]:
    """Returns the model's name, and the encoder's unless the data is to decide it."""
    if model.lower() not in MODELS:
        raise unknown("model", model, MODELS)
    if encoder is not None and encoder.lower() not in ENCODERS:
        raise unknown("encoder", encoder, ENCODERS)
    return model.lower(), encoder.lower() if encoder else MODELS[model.lower()].encoder


def needs_raters(model: str) -> bool:
    """Says whether a model learns from several raters' grades."""
    return HEADS[MODELS[model.lower()].heads[0]].raters


def simulated_source(model: str, encoder: str | None) -> str:
    """Returns the built-in source that suits a model."""
    _, encoder = check_names(model, encoder)
    table = "gaussians" if needs_raters(model) else "simulated-expert"
    sources = {"a table": table, "time series": "simulated-icu", "images": "simulated-images"}
    return sources[ENCODERS[encoder].reads] if encoder else table
