"""What a rolling model needs before and after its recipe, which sees only a sample of windows."""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from clinzoo.architecture import Architecture
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.stays import WholeStays
from clinzoo.evaluation.alert_policy import AlertPolicy
from clinzoo.evaluation.alerts import patient_days
from clinzoo.registry import ENCODERS
from clinzoo.runtime.errors import InputError, flag
from clinzoo.runtime.progress import log
from clinzoo.settings import Settings
from clinzoo.settings.heads import ROLLING_DEFAULTS, USUAL_BUDGET, RollingSettings

if TYPE_CHECKING:
    import keras

    from clinzoo.concepts.term_model import TermModel
    from clinzoo.recipes.job import Fitted


def rolling_settings(architecture: Architecture, settings: Settings, cohort: Cohort) -> Settings:
    """Fills in the defaults of a rolling run, or refuses a model or a flag that does not fit."""
    given = [own.name for own in fields(RollingSettings) if own.name in settings.given()]
    if not isinstance(cohort, WholeStays):
        if given:
            raise InputError(f"{', '.join(map(flag, given))}: only for --rolling. Add that.")
        return settings
    if architecture.head != "risk" or not ENCODERS[architecture.encoder].takes(cohort.kind):
        able = [own.model for own in ENCODERS.values() if own.model and own.takes(cohort.kind)]
        raise InputError(
            f"--model {architecture.model} cannot roll. Use {', '.join(able)}, or leave out "
            "--rolling."
        )
    usual: dict[str, Any] = dict(ROLLING_DEFAULTS)
    usual["catch_hours"] = max(usual["catch_hours"], cohort.horizon)
    if settings.catch_share is None and not cohort.has_utility:
        usual["alert_budget"] = USUAL_BUDGET
    kept = {name: value for name, value in usual.items() if name not in given}
    # The validation stays set the threshold, so the model must never be fitted to them.
    return settings.but(**kept, use_validation=False)


def shifted(model: "keras.Model", terms: "TermModel | None", offset: float) -> "TermModel | None":
    """Adds to a risk model's log-odds, in place, and returns its terms with the same change."""
    from clinzoo.models.base import scale_layer

    scale_layer(model.get_layer("logit"), 1.0, offset)
    return terms and terms.calibrated(1.0, offset)


def with_alert_policy(fitted: "Fitted", validation: WholeStays, settings: Settings) -> "Fitted":
    """Sets the threshold on every step of the validation stays, and records what it does there."""
    from clinzoo.inputs import apply

    policy, risk = AlertPolicy.of(settings), apply(fitted.served(), validation)["risk"]
    threshold = policy.threshold(validation, risk)
    alerts, events = policy.count(validation, risk >= threshold), validation.label.sum()
    record = {
        "threshold": threshold,
        **vars(policy),
        "stays": len(validation),
        "events": int(events),
        "alerts_per_100_days": float(100 * alerts.raised.sum() / patient_days(validation).sum()),
        "events_caught": float((alerts.lead > 0).sum() / events),
    }
    if record["events_caught"] < (policy.catch_share or 0) - 1e-6:
        log.warning(
            "No threshold was found that meets --catch-share %g. With an alert at every step, "
            "%.0f%% of the validation events are caught. Shorten --silence-hours, or lengthen "
            "--catch-hours.",
            *(policy.catch_share, 100 * record["events_caught"]),
        )
    return replace(fitted, operating_point=record)
