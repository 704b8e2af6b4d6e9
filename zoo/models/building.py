"""`clinzoo.build_model`: from a name and a cohort to an untrained Keras model."""

from collections.abc import Mapping
from typing import Any

import keras

from clinzoo.architecture import Architecture
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.registry import Data, load_data
from clinzoo.datasets.splits import check_labels
from clinzoo.datasets.stays import WholeStays
from clinzoo.layers import Horseshoe, RegularizerSum
from clinzoo.layers.seeds import Seeds
from clinzoo.models.base import ZooModel
from clinzoo.registry import ENCODERS, HEADS
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log
from clinzoo.settings import Settings
from clinzoo.settings.heads import RollingSettings
from clinzoo.settings.part import declarations

_REGULARIZERS = {
    **dict.fromkeys(("l1", "lasso"), keras.regularizers.L1),
    **dict.fromkeys(("l2", "ridge"), keras.regularizers.L2),
    "horseshoe": Horseshoe,
}
# A model that silently lacked what these ask for would mislead.
_NEED_A_RECIPE = ("init_from", "grouping", "raises_risk", "lowers_risk", "simulate_expert")
# Only a recipe reads these: the caller's own `fit` does not see them.
_FOR_RECIPES = (
    *("compare", *declarations(RollingSettings)),
    *("test_share", "validation_share", "report_cases", "epochs", "patience", "batch_size"),
    *("terms", "teacher_share", "refit_ridge", "anneal_epochs", "selection", "fit_by"),
    *("budget", "max_error", "max_missed", "check_folds", "max_points", "split_by", "test_values"),
)


def build_model(model: str, data: Data, *, encoder: str | None = None, **settings: Any) -> ZooModel:
    """Returns an untrained, compiled Keras model that takes the cohort's raw values.

    Its scales are fitted to `data`, so give it the training cases alone. `cbm` and `logistic` have
    every summary of every variable; choosing a few terms is the work of `train` and `Classifier`.

    Args:
        model: Any name that `--model` takes.
        data: A cohort, a DataFrame or a source.
        encoder: Another encoder than the model's usual one.
        **settings: The flags of scripts/train.py that shape a model, such as `concepts=4`.

    Raises:
        InputError: The model cannot learn this data, or a setting is wrong.
    """
    cohort = _cases(data)
    architecture = Architecture.choose(model, encoder, cohort)
    check_labels(cohort)
    HEADS[architecture.head].check_targets(model, cohort)
    return built(architecture, _checked(architecture, settings), cohort)


def build_encoder(encoder: str, data: Data, **settings: Any) -> keras.Model:
    """Returns one of the zoo's encoders, untrained, for a head or a model of your own."""
    cohort = _cases(data)
    architecture = Architecture.choose("classifier", encoder, cohort)
    return _encoder(architecture, _checked(architecture, settings), cohort)


def built(architecture: Architecture, settings: Settings, train: Cohort) -> ZooModel:
    """Returns a new model, given completed settings."""
    return headed(architecture, settings, train, _encoder(architecture, settings, train))


def headed(
    architecture: Architecture,
    settings: Settings,
    train: Cohort,
    encoder: keras.Model,
    penalties: Mapping[str, float] | None = None,
) -> ZooModel:
    """Puts a new head on an encoder, with the encoder's usual penalties unless others are given."""
    head, part = HEADS[architecture.head], settings.of(architecture.encoder_part(settings.recipe))
    penalties = part.head_penalties() if penalties is None else penalties
    model: ZooModel = head.model_class()(
        encoder,
        **head.model_class().arguments_for(train, settings.of(head.settings)),
        kernel_regularizer=regularizer_of(penalties),
        seed=Seeds(settings.seed).draw(),
        name=architecture.model,
    )
    model.optimizer.learning_rate = part.learning_rate
    return model


def regularizer_of(penalties: Mapping[str, float]) -> RegularizerSum | None:
    """Returns the regularizer of some named strengths."""
    parts = {name: _REGULARIZERS[name](strength) for name, strength in penalties.items()}
    return RegularizerSum(parts) if parts else None


def _cases(data: Data) -> Cohort:
    cohort = data if isinstance(data, Cohort) else load_data(data)
    if isinstance(cohort, WholeStays):
        cohort.refuse("A model that you fit yourself")
    return cohort


def _encoder(architecture: Architecture, settings: Settings, train: Cohort) -> keras.Model:
    part = settings.of(architecture.encoder_part(settings.recipe))
    return ENCODERS[architecture.encoder].load()(train, part, Seeds(settings.seed))


def _checked(architecture: Architecture, keywords: Mapping[str, Any]) -> Settings:
    settings = Settings().but(**keywords)
    if needed := [name for name in settings.changed() if name in _NEED_A_RECIPE]:
        raise InputError(
            f"An untrained model cannot honour {listing(needed)}. Use clinzoo.train or "
            "clinzoo.Classifier."
        )
    # A search has no model until it has found its terms, so it gets the one with all terms.
    if "gradient" in ENCODERS[architecture.encoder].recipes and settings.recipe != "paper":
        settings = settings.but(recipe="gradient")
    unread = [name for name in settings.changed() if architecture.ignores(name, settings.recipe)]
    if idle := unread + [name for name in settings.changed() if name in _FOR_RECIPES]:
        log.warning("%s: no effect on a model that you fit yourself.", ", ".join(idle))
    return architecture.completed(settings.but(**dict.fromkeys(unread)))
