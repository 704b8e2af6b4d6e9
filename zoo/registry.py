"""The models by name. A model is an encoder under a head; their classes are imported on use."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from clinzoo.datasets.errors import unknown


@dataclass(frozen=True)
class Part:
    """An encoder's or a head's class, and the settings that it alone may read."""

    location: str
    settings: tuple[str, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        return resolve_name(self.location)(*arguments)


_SELECTION = (
    "initial_window",
    "anneal_epochs",
    "terms",
    "selection",
    "teacher_share",
    "refit_ridge",
)

ENCODERS = {
    "cbm": Part("clinzoo.encoders.cbm:Cbm", (*_SELECTION, "concepts", "l1", "cosine")),
    "summaries": Part(
        "clinzoo.encoders.summaries:Summaries", (*_SELECTION, "penalty", "penalty_strength")
    ),
    "lstm": Part("clinzoo.encoders.lstm:Lstm", ("units", "dropout", "l2")),
}

HEADS = {
    "risk": Part("clinzoo.heads.risk:Risk", ("class_weights",)),
}

# Each model's head, and its encoder unless another is asked for.
MODELS = {
    "cbm": ("risk", "cbm"),
    "logistic": ("risk", "summaries"),
    "lstm": ("risk", "lstm"),
}


@dataclass(frozen=True)
class Architecture:
    """The names of a model and its two parts."""

    model: str
    encoder: str
    head: str

    @classmethod
    def named(cls, model: str, encoder: str | None = None) -> "Architecture":
        """Returns the architecture, or refuses a name that is not registered."""
        if model.lower() not in MODELS:
            raise unknown("model", model, MODELS)
        if encoder is not None and encoder.lower() not in ENCODERS:
            raise unknown("encoder", encoder, ENCODERS)
        head, usual = MODELS[model.lower()]
        return cls(model.lower(), (encoder or usual).lower(), head)

    def ignores(self, setting: str) -> bool:
        """Says whether a setting belongs to other parts only."""
        owners = [p for p in (*ENCODERS.values(), *HEADS.values()) if setting in p.settings]
        return bool(owners) and not {ENCODERS[self.encoder], HEADS[self.head]} & set(owners)
