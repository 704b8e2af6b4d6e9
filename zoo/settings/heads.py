"""The settings of the heads."""

import math
from dataclasses import dataclass
from typing import Literal

from clinzoo.runtime.errors import InputError
from clinzoo.settings.part import Part, setting

Method = Literal["madras", "softmax", "one-vs-all", "realizable", "confidence"]

_MOST_EXPERTS = 256


# Only a rolling run fills these in, so that no other lists them among its settings.
ROLLING_DEFAULTS = {"silence_hours": 6, "catch_hours": 12, "clock": True, "sample_steps": 20_000}
USUAL_BUDGET = 20


@dataclass(frozen=True, kw_only=True)
class RollingSettings(Part):
    """Of a risk at every step, and of its alerts."""

    group = "rolling"

    alert_budget: float | None = setting(
        None,
        f"Raise at most this many alerts for each 100 patient-days; {USUAL_BUDGET} by default. On "
        "physionet2019, the default is the threshold with the best utility.",
        1e-3,
    )
    catch_share: float | None = setting(
        None, "In place of a budget, catch this share of the events.", 1e-3, 1
    )
    silence_hours: float | None = setting(
        None,
        f"How long an alert silences further ones; {ROLLING_DEFAULTS['silence_hours']} by default.",
    )
    catch_hours: float | None = setting(
        None,
        "An alert catches an event that follows within this many hours; by default "
        f"{ROLLING_DEFAULTS['catch_hours']}, or a longer --horizon.",
        1e-3,
        1e6,
    )
    clock: bool | None = setting(
        None, "Give the model the time since admission, as is the default."
    )
    sample_steps: int | None = setting(
        None,
        f"Fit to this many steps of the training stays; {ROLLING_DEFAULTS['sample_steps']:,} by "
        "default. Scoring uses all.",
        100,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alert_budget is not None and self.catch_share is not None:
            raise InputError("--alert-budget and --catch-share both set the threshold. Give one.")


@dataclass(frozen=True, kw_only=True)
class RiskSettings(RollingSettings):
    """Of the risk of a binary outcome."""

    group = "risk"

    class_weights: bool = setting(True, "Give both classes the same total weight in the loss.")
    compare: tuple[str, ...] = setting(
        (),
        "What to test beside the model: trees, news2, qsofa, or a column that holds an existing "
        "score and is then no feature.",
    )


@dataclass(frozen=True, kw_only=True)
class MixtureSettings(Part):
    """Of a mixture of experts."""

    group = "mixture of experts"

    experts: tuple[int, ...] = setting(
        (2,), "The number of experts. Several numbers make a hierarchy: 2 3 is two groups of three."
    )
    gating: Literal["soft", "hard"] = setting(
        "soft", "Blend the experts, or give each case to one."
    )
    fit_by: Literal["gradient", "em"] = setting(
        "gradient", "Fit by gradient descent, or by expectation-maximisation."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = self.experts
        if not (counts and min(counts) >= 1 and math.prod(counts) <= _MOST_EXPERTS):
            raise InputError(f"--experts must make from 1 to {_MOST_EXPERTS} experts in all.")

    @classmethod
    def implied(cls, given: dict[str, object]) -> dict[str, object]:
        # On a table the experts read the plain features, so that each stays a linear model.
        return {"hidden_layers": 0, "bins": 0}


@dataclass(frozen=True, kw_only=True)
class ExpertSettings(Part):
    """Of the heads that work with an expert."""

    group = "deferral and combination"

    defer_cost: float | None = setting(
        None,
        "The cost of deferring or asking, where an error costs 1; by default 0, and 0.3 for "
        "reject. For madras it is in nats of cross-entropy, and 0.6 for reject. For combine it is "
        "a fall in the Brier score.",
        high=100,
    )
    budget: float | None = setting(
        None, "Defer or ask for at most this share of the cases.", high=1
    )
    check_folds: int = setting(
        4,
        "The folds that check for a real gain over the better partner, to whom the model otherwise "
        "falls back. 0 spares those fits.",
        0,
        20,
    )
    calibration_share: float = setting(
        0.2, "The share of the training patients that sets a budget or a guarantee.", 0.01, 0.9
    )
    simulate_expert: bool = setting(False, "Draw a simulated expert's answers from the labels.")
    expert_accuracy: float = setting(
        0.95, "The simulated expert's accuracy outside its blind spot.", high=1
    )


@dataclass(frozen=True, kw_only=True)
class DeferSettings(ExpertSettings):
    """Of deferring to an expert, and of rejecting."""

    group = "deferral"

    method: Method = setting("confidence", "The loss and the rule.")
    gate: Literal["input", "thresholds"] = setting(
        "input", "The gate sees the case too, or is two thresholds on the risk (madras)."
    )
    estimator: Literal["expectation", "concrete"] = setting(
        "expectation", "Train the gate through its expectation, or a Concrete sample (madras)."
    )
    alpha: float | None = setting(
        None, "The α of softmax and realizable; 1 and 0.5 by default.", high=1
    )
    fairness: float = setting(0.0, "The penalty on the system's disparate impact between groups.")
    max_error: float | None = setting(
        None, "Guarantee that the model errs on at most this share of the cases it keeps.", 1e-6, 1
    )
    max_missed: float | None = setting(
        None,
        "Guarantee that at most this share of the positive cases is kept and called negative.",
        1e-4,
        0.99,
    )
    gate_context: bool = setting(
        True, "Let the gate of a term model see every variable, and not only the model's terms."
    )
    confidence: float = setting(
        0.95, "The probability with which a guarantee holds.", 0.5, 0.999999
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_error is not None and self.max_missed is not None:
            raise InputError("--max-error and --max-missed cannot both be proved. Choose one.")
        if self.implied(vars(self)) and self.method != "madras":
            raise InputError(
                "--gate thresholds and --estimator concrete need --method madras. Use that."
            )

    @classmethod
    def implied(cls, given: dict[str, object]) -> dict[str, object]:
        needs_madras = given.get("gate") == "thresholds" or given.get("estimator") == "concrete"
        return {"method": "madras"} if needs_madras else {}


@dataclass(frozen=True, kw_only=True)
class OpinionSettings(Part):
    """Of the need for a second opinion."""

    group = "second opinion"

    measure: Literal["disagreement", "variance", "entropy"] = setting(
        "disagreement", "The measure of a case's histogram of grades."
    )
    uncertainty_threshold: float | None = setting(
        None, "From where the measure counts as a disagreement; 0.3, 2/9 and 0.5 by default.", 1e-6
    )
    variant: Literal["e2e", "c", "r", "rc", "p", "pc", "pr", "prc"] = setting(
        "c",
        "End to end, or with p on a classifier's frozen prelogits. r adds a regression on the "
        "measure itself (dup), and c calibrates.",
    )
    referable: str | None = setting(
        None, "The lowest referable grade in the adjudicated evaluation; by default the third."
    )
