"""Which encoder, head and recipe a request means, and which settings those read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from clinzoo.concepts.derived import variables_read
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.schema import Schema
from clinzoo.registry import ENCODERS, HEADS, MODELS, Head, check_names
from clinzoo.runtime.errors import InputError, flag
from clinzoo.runtime.progress import log
from clinzoo.settings import Settings
from clinzoo.settings.flat import DECLARATIONS, usual
from clinzoo.settings.part import Part, declarations
from clinzoo.settings.terms import SEARCHES
from clinzoo.settings.training import DescentSettings, RunSettings

if TYPE_CHECKING:
    from clinzoo.scoring.base import Scorer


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
            if part.takes(cohort.kind) and (classes == 2 or not part.binary)
        ]
        encoders.sort(
            key=lambda name: (name != MODELS[model].prefers, ENCODERS[name].reads != cohort.kind)
        )
        if not heads or encoder not in (None, *encoders):
            general = model if MODELS[model].encoder is None else "classifier"
            raise InputError(
                f"{cohort.origin.source} is {cohort.kind} with {classes} classes, which --model "
                f"{model} --encoder {encoder} cannot learn. Use --model {general} --encoder "
                f"{' or '.join(encoders)}."
            )
        return cls(model, encoder or encoders[0], heads[0])

    def recipe(self, settings: Settings) -> str | None:
        """Returns how the terms are found, or None for an encoder without terms.

        That is the recipe given, else the first that reads the settings given, whatever their
        values. Only a setting at its default can go with a recipe that does not read it.
        """
        recipes = {name: declarations(own) for name, own in ENCODERS[self.encoder].recipes.items()}
        if not recipes:
            return None
        read = {name for own in recipes.values() for name in own}

        def unread(recipe: str, names: Any) -> list[str]:
            return [name for name in names if name in read and name not in recipes[recipe]]

        def misfit(recipe: str) -> tuple[int, bool]:
            return len(unread(recipe, settings.changed())), any(unread(recipe, settings.given()))

        recipe: str = settings.recipe or min(recipes, key=misfit)
        if recipe not in recipes:
            raise InputError(
                f"{self.model} has no recipe {recipe}. Use {' or '.join(recipes)}, or leave it out."
            )
        if foreign := unread(recipe, settings.changed()):
            other = next(name for name, own in recipes.items() if foreign[0] in own)
            raise InputError(
                f"{', '.join(map(flag, foreign))} cannot be used with the recipe {recipe}. Leave "
                f"that out, or use --recipe {other} alone."
            )
        return recipe

    def fitted_by(self, settings: Settings) -> str:
        """Returns the key in `RECIPES` for some completed settings."""
        if settings.init_from:
            return "adaptation"
        if self.head == "combine":
            return "combination"
        if self.head == "moe" and settings.fit_by == "em":
            return "em"
        if settings.recipe:
            return settings.recipe if self.head == "risk" else "encoder first"
        return "prelogits" if HEADS[self.head].raters and "p" in settings.variant else "descent"

    def scorer(self, schema: Schema, settings: Settings) -> "Scorer":
        """Returns what makes columns and figures of the model's outputs."""
        head = Head("rolling:Rolling") if schema.rolling else HEADS[self.head]
        scorer: Scorer = head.scorer_class()(schema, settings)
        return scorer

    def has_context(self, settings: Settings) -> bool:
        """Says whether the gate of a term model reads all the variables."""
        is_gated = self.head == "defer" and settings.gate == "input"
        return bool(is_gated and settings.recipe and settings.gate_context)

    def variables_used(self, terms: pd.DataFrame | None, settings: Settings) -> set[str] | None:
        """Returns the variables and statics that a model of these terms reads, or None for all."""
        return None if terms is None or self.has_context(settings) else set(variables_read(terms))

    def encoder_part(self, recipe: str | None) -> type[DescentSettings]:
        """Returns the encoder's settings class."""
        part = ENCODERS[self.encoder].settings
        return part if isinstance(part, type) else part[recipe or next(iter(part))]

    def parts(self, recipe: str | None) -> list[type[Part]]:
        """Returns the settings classes that the model reads."""
        return [RunSettings, self.encoder_part(recipe), HEADS[self.head].settings]

    def ignores(self, setting: str, recipe: str | None = None) -> bool:
        """Says whether a setting belongs to other parts, or to another recipe."""
        if setting == "patience" and recipe in SEARCHES and self.head == "risk":
            return True  # Nothing in these recipes is stopped early.
        return not any(setting in declarations(part) for part in self.parts(recipe))

    def in_use(self, settings: Settings) -> dict[str, Any]:
        """Returns those of the completed settings that the model reads."""
        return {k: v for k, v in vars(settings).items() if not self.ignores(k, settings.recipe)}

    def without_idle(self, settings: Settings) -> Settings:
        """Warns of the settings that the model does not read, and takes them back."""
        recipe = self.recipe(settings)
        idle = [name for name in settings.changed() if self.ignores(name, recipe)]
        if idle:
            parts = f"the recipe {recipe}" if recipe else self.encoder
            log.warning(
                "%s: no effect on %s with %s.", ", ".join(map(flag, idle)), self.model, parts
            )
        return settings.but(**dict.fromkeys(idle))

    def completed(self, settings: Settings) -> Settings:
        """Returns the settings with each default filled in. Those that nothing reads are usual."""
        given = HEADS[self.head].settings.implied(settings.given()) | settings.given()
        values = {name: usual(name) for name in DECLARATIONS}
        for part in self.parts(self.recipe(settings)):
            values |= vars(Settings(**given).of(part))
        return Settings(**values)
