"""The models by name. A model is an encoder under a head; their classes are imported on use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

from clinzoo.datasets.cohort import Cohort, Kind
from clinzoo.datasets.errors import InputError, flag, unknown
from clinzoo.settings import Settings


@dataclass(frozen=True)
class Part:
    """An encoder or a head.

    Attributes:
        location: Its class, or a function that picks one by the settings.
        settings: The settings that only it, and other parts that list them, read.
        defaults: Its values for settings left at None. A head's come before an encoder's.
        binary: Whether it needs exactly two classes.
        reads: The kind of data that an encoder reads.
        expert: Whether a head needs an expert's answers.
        raters: Whether a head needs several raters' grades.
    """

    location: str
    settings: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    binary: bool = False
    reads: Kind = "time series"
    expert: bool = False
    raters: bool = False

    def __call__(self, *arguments: Any) -> Any:
        return resolve_name(f"clinzoo.{self.location}")(*arguments)


_TERMS = (
    *("recipe", "terms", "forbid", "habits", "log_scales", "teacher_share", "refit_ridge"),
    *("raises_risk", "lowers_risk", "gradual_thresholds", "swap_rounds", "use_validation"),
    *("initial_window", "anneal_epochs", "selection"),
)
# What only one kind of recipe reads.
_SEARCH = (
    *("grouping", "raises_risk", "lowers_risk"),
    *("max_correlation", "gradual_thresholds", "swap_rounds", "use_validation"),
)
_GRADIENT = (
    *("initial_window", "anneal_epochs", "selection"),
    *("l1", "cosine", "penalty", "penalty_strength"),
)
_RECIPES: dict[str, dict[str, Any]] = {
    "search": {"teacher_share": 0.8, "log_scales": True},
    "gradient": {"teacher_share": 0.8, "log_scales": True, "selection": "greedy", "l1": 3e-3},
    "paper": {"teacher_share": 0.0, "log_scales": False, "selection": "auroc", "l1": 1e-3},
}
_DESCENT = {"epochs": 100, "patience": 10, "batch_size": 256, "learning_rate": 5e-3}
_ON_IMAGES = {"epochs": 30, "patience": 4, "batch_size": 64}
_OPINION = ("measure", "uncertainty_threshold", "variant", "referable")
_NETWORK = ("units", "dropout", "l2")
_GATE = (
    *("method", "gate", "estimator", "defer_cost", "alpha", "fairness"),
    *(
        "budget",
        "max_error",
        "confidence",
        "calibration_share",
        "simulate_expert",
        "expert_accuracy",
    ),
)

# For each kind of data, the first encoder that fits is the usual one.
ENCODERS = {
    "cbm": Part(
        "encoders.cbm:cbm",
        (*_TERMS, "concepts", "grouping", "max_correlation", "l1", "cosine"),
        {"recipe": "search"},
        binary=True,
    ),
    "summaries": Part(
        "encoders.summaries:summaries",
        (*_TERMS, "penalty", "penalty_strength"),
        {"recipe": "gradient"},
        binary=True,
    ),
    "lstm": Part("encoders.lstm:Lstm", _NETWORK, {"units": 96, "dropout": 0.5, "l2": 1e-3}),
    "mlp": Part(
        "encoders.mlp:Mlp",
        (*_NETWORK, "hidden_layers", "bins", "l1"),
        {
            "units": 64,
            "hidden_layers": 1,
            "bins": 16,
            "dropout": 0.5,
            "l1": 1.5e-3,
            "l2": 1e-3,
            "learning_rate": 0.015,
        },
        reads="a table",
    ),
    "conv": Part(
        "encoders.conv:Conv",
        _NETWORK,
        {**_ON_IMAGES, "units": 64, "dropout": 0.3, "l2": 1e-3, "learning_rate": 3e-3},
        reads="images",
    ),
    "pretrained": Part(
        "encoders.pretrained:Pretrained",
        (*_NETWORK, "backbone", "fine_tune"),
        {**_ON_IMAGES, "units": 128, "dropout": 0.3, "l2": 1e-3, "learning_rate": 1e-3},
        reads="images",
    ),
}

HEADS = {
    "risk": Part("heads.risk:Risk", ("class_weights",), binary=True),
    "classes": Part("heads.classes:Classes"),
    "moe": Part(
        "heads.mixture:Mixture", ("experts", "gating", "fit_by"), {"hidden_layers": 0, "bins": 0}
    ),
    "defer": Part("heads.deferral:Defer", _GATE, {"method": "confidence"}, expert=True),
    "reject": Part("heads.deferral:Reject", _GATE, {"method": "confidence"}),
    "dup": Part("heads.opinions:Dup", _OPINION, raters=True),
    "uvc": Part("heads.opinions:Uvc", _OPINION, raters=True),
}


class Model(NamedTuple):
    """A model's heads, of which the first that fits is used, and any encoder of its own."""

    heads: tuple[str, ...]
    encoder: str | None = None


MODELS = {
    "cbm": Model(("risk",), "cbm"),
    "logistic": Model(("risk",), "summaries"),
    "lstm": Model(("risk",), "lstm"),
    "classifier": Model(("risk", "classes")),
    "moe": Model(("moe",)),
    "defer": Model(("defer",)),
    "reject": Model(("reject",)),
    "dup": Model(("dup",)),
    "uvc": Model(("uvc",)),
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


@dataclass(frozen=True)
class Architecture:
    """The names of a model and its two parts."""

    model: str
    encoder: str
    head: str

    @classmethod
    def choose(cls, model: str, encoder: str | None, cohort: Cohort) -> "Architecture":
        """Returns the architecture for the data, or refuses one that cannot work on it."""
        model, encoder = check_names(model, encoder)
        classes = len(cohort.class_names)
        heads = [name for name in MODELS[model].heads if classes == 2 or not HEADS[name].binary]
        encoders = [
            name
            for name, part in ENCODERS.items()
            if part.reads == cohort.kind and (classes == 2 or not part.binary)
        ]
        if not heads or encoder not in (None, *encoders):
            general = model if MODELS[model].encoder is None else "classifier"
            raise InputError(
                f"{cohort.origin.source} is {cohort.kind} with {classes} classes, which --model "
                f"{model} --encoder {encoder} cannot learn. Use --model {general} --encoder "
                f"{' or '.join(encoders)}."
            )
        return cls(model, encoder or encoders[0], heads[0])

    def ignores(self, setting: str, recipe: str | None = None) -> bool:
        """Says whether a setting belongs to other parts, or to another recipe."""
        if recipe and setting in (_GRADIENT if recipe == "search" else _SEARCH):
            return True
        if recipe == "search" and self.head == "risk" and setting in _DESCENT:
            return True
        owned = any(setting in part.settings for part in (*ENCODERS.values(), *HEADS.values()))
        return owned and setting not in ENCODERS[self.encoder].settings + HEADS[self.head].settings

    def recipe(self, settings: Settings) -> str | None:
        """Returns the recipe given, else the one that the other settings need, else the usual."""
        if (usual := ENCODERS[self.encoder].defaults.get("recipe")) is None:
            return None
        given = [name for name in settings.changed() if not self.ignores(name)]
        search, gradient = ([n for n in given if n in own] for own in (_SEARCH, _GRADIENT))
        recipe = settings.recipe or ("search" if search else "gradient" if gradient else usual)
        if foreign := gradient if recipe == "search" else search:
            raise InputError(
                f"{', '.join(map(flag, foreign))} cannot be used with the recipe {recipe}. Leave "
                f"that out, or use --recipe {'gradient' if recipe == 'search' else 'search'} alone."
            )
        return str(recipe)

    def completed(self, settings: Settings) -> Settings:
        """Returns the settings with the defaults of the parts and the recipe filled in."""
        defaults = {**_DESCENT, **ENCODERS[self.encoder].defaults, **HEADS[self.head].defaults}
        if recipe := self.recipe(settings):
            defaults |= _RECIPES[recipe] | {"recipe": recipe}
        return replace(
            settings, **{k: v for k, v in defaults.items() if getattr(settings, k) is None}
        )
