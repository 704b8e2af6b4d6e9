"""What a run that goes on from another takes over: its architecture and its settings."""

from clinzoo.architecture import Architecture
from clinzoo.registry import check_names
from clinzoo.runs.run import Run
from clinzoo.runtime.errors import InputError, flag
from clinzoo.runtime.progress import log
from clinzoo.settings import Settings
from clinzoo.settings.part import declarations
from clinzoo.settings.training import DescentSettings, RunSettings

# These say how the new data is used, so they are never taken over.
_OWN = (*declarations(RunSettings), "simulate_expert", "compare")
# These are taken over unless they are given. Any other setting has shaped the model.
_CHANGEABLE = (
    *declarations(DescentSettings),
    *("use_validation", "class_weights", "defer_cost", "fairness", "budget", "max_error"),
    *(
        "max_missed",
        "check_folds",
        "confidence",
        "calibration_share",
        "expert_accuracy",
        "referable",
    ),
    *("alert_budget", "catch_share", "silence_hours", "catch_hours", "sample_steps"),
)
# A finished network is near a good solution, and large steps on few cases would lose it.
_LEARNING_RATE_SHARE = 0.2


def inherited_architecture(parent: Run, model: str | None, encoder: str | None) -> Architecture:
    """Returns the run's architecture, or refuses a model or an encoder that is not its own."""
    own = parent.architecture
    if own.head == "combine":
        raise InputError(
            f"{parent.folder} is a run of combine, whose trust in the clinician is that of its own "
            "site. Train a new one on your cases."
        )
    model, encoder = check_names(model or own.model, encoder)
    if model != own.model or encoder not in (None, own.encoder):
        raise InputError(
            f"{parent.folder} is a run of --model {own.model} --encoder {own.encoder}, and "
            "--init-from keeps both. Leave out --model and --encoder."
        )
    return own


def inherited_settings(parent: Run, given: Settings) -> Settings:
    """Returns the run's settings with those given, or refuses one that would reshape the model."""
    architecture, old = parent.architecture, parent.architecture.completed(parent.settings)
    changed = {k: v for k, v in given.given().items() if k not in _OWN and v != getattr(old, k)}
    in_use = architecture.in_use(old)
    if fixed := [name for name in changed if name in in_use and name not in _CHANGEABLE]:
        raise InputError(
            f"{', '.join(map(flag, fixed))} would change the model of {parent.folder}, and "
            "--init-from keeps its terms and layers. Leave that out, or train a new model."
        )
    # The weights of a risk model's terms are refitted by Newton steps, which have no epochs.
    unread = declarations(DescentSettings) if old.recipe and architecture.head == "risk" else ()
    if idle := [name for name in changed if name not in in_use or name in unread]:
        log.warning(
            "%s: no effect on %s with --init-from.", ", ".join(map(flag, idle)), parent.folder
        )
    # The grouping is in the terms by now, and its file may be gone.
    usual = {"grouping": None}
    if not old.init_from:
        usual["learning_rate"] = _LEARNING_RATE_SHARE * old.learning_rate
    if given.alert_budget or given.catch_share:
        usual |= {"alert_budget": None, "catch_share": None}
    own = {name: getattr(given, name) for name in _OWN}
    kept = {name: value for name, value in given.given().items() if name in _CHANGEABLE}
    return old.but(**usual | own | {k: v for k, v in kept.items() if k not in idle})
