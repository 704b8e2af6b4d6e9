"""The settings of training. Each is a flag, a keyword of `train` and a key of config.json."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from clinzoo.datasets.errors import InputError, flag, unknown

Method = Literal["madras", "softmax", "one-vs-all", "realizable", "confidence"]

_MOST_EXPERTS = 256
_LARGEST = 1e38  # that float32 holds


def _within(default: Any, low: float, high: float = _LARGEST) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train."""

    seed: int = _within(0, 0, 2**31 - 1)
    """Decides the split, the first weights and the order of batches."""
    test_share: float = _within(0.2, 0.01, 0.9)
    """The share of patients set aside for the test, if there is no test data."""
    validation_share: float = _within(0.1, 0.01, 0.9)
    """The share of the training patients kept for early stopping and calibration."""
    epochs: int | None = _within(None, 1)
    """The most passes over the training data; 100 by default, and for images 30."""
    patience: int | None = _within(None, 1)
    """Stop after this many epochs without a better validation loss; 10, and for images 4."""
    batch_size: int | None = _within(None, 1)
    """Cases in a batch; 256, and for images 64. Small cohorts get fewer, for 8 steps an epoch."""
    learning_rate: float | None = _within(None, 1e-8, 10)
    """Adam's learning rate; 0.005 by default, and another for mlp and for images."""
    class_weights: bool = True
    """Give both classes the same total weight in the loss."""

    report_cases: int = _within(0, 0, 1000)
    """List this many test cases in the report, which otherwise holds no patient's data."""

    recipe: Literal["search", "gradient", "paper"] | None = None
    """cbm, logistic: how the terms are found. By a search of a grid (the default of cbm); from
    windows learned by gradient (the default of logistic); or exactly as Wu et al. (2022) do."""
    terms: int | None = _within(None, 1, 1000)
    """cbm, logistic: the most terms in the final model; by default 10 a concept, or 40."""
    concepts: int = _within(4, 1, 100)
    """cbm: the number of concepts."""
    forbid: tuple[str, ...] = ()
    """cbm, logistic: variables that the model may not use."""
    habits: bool = True
    """cbm, logistic: allow terms about when and how often something was measured."""
    log_scales: bool | None = None
    """cbm, logistic: put variables with a long right tail on a log scale; not in the paper."""
    teacher_share: float | None = _within(None, 0, 1)
    """cbm, logistic: how much the terms are fitted to a black box's out-of-fold risks rather than
    to the labels; 0.8 by default, and 0 in the paper."""
    refit_ridge: float = _within(5.0, 0)
    """cbm, logistic: the ridge penalty on the chosen terms, beside the summed log-loss."""

    grouping: str | None = None
    """search: a table with the columns variable and concept, in place of the organ systems."""
    raises_risk: tuple[str, ...] = ()
    """search: variables of which a higher value may never lower the risk."""
    lowers_risk: tuple[str, ...] = ()
    """search: variables of which a higher value may never raise the risk."""
    max_correlation: float = _within(0.33, 0, 1)
    """search: the correlation of two concepts above which it is penalised."""
    gradual_thresholds: bool = True
    """search: allow thresholds that a value passes by degrees, written "above about"."""
    swap_rounds: int = _within(4, 0, 20)
    """search: rounds of replacing terms. Those after the first retune windows and thresholds."""
    use_validation: bool = True
    """search: once the validation split is scored, search again with its cases too."""

    initial_window: float = _within(1.0, 0, 1)
    """gradient, paper: where windows start, from 0 (the last step) to 1 (every step)."""
    anneal_epochs: int = _within(20, 0)
    """gradient, paper: the epochs over which the windows' edges sharpen."""
    selection: Literal["greedy", "auroc", "weight"] | None = None
    """gradient, paper: pick each next term by its gain in log-loss (the default), by its gain in
    AUROC as the paper does, or by the size of its weight."""
    l1: float | None = _within(None, 0)
    """gradient, paper, mlp: the L1 penalty on the concepts, or on the head; by default 0.003,
    0.001 and 0.0015."""
    cosine: float = _within(1e-2, 0)
    """gradient, paper: the cosine penalty, which keeps concepts' weights apart."""

    penalty: Literal["ridge", "lasso", "horseshoe"] = "lasso"
    """logistic: the kind of penalty on the weights."""
    penalty_strength: float = _within(1.0, 0)
    """logistic: the penalty's strength, as a multiple of the default for its kind."""

    units: int | None = _within(None, 1, 4096)
    """lstm, mlp, conv, pretrained: the size of the hidden state or of each hidden layer."""
    hidden_layers: int | None = _within(None, 0, 20)
    """mlp: the number of hidden layers; 1 by default, and for moe 0."""
    bins: int | None = _within(None, 0, 256)
    """mlp: the quantile bins of each number; 16 by default, and for moe 0."""
    dropout: float | None = _within(None, 0, 0.95)
    """lstm, mlp, conv, pretrained: the dropout rate."""
    l2: float | None = _within(None, 0)
    """lstm, mlp, conv, pretrained: the ridge penalty on the weights."""
    backbone: str = "hf://timm/resnet18.a1_in1k"
    """pretrained: a keras-hub preset, by name or as a folder."""
    fine_tune: bool = False
    """pretrained: train the backbone too, at a learning rate of 0.0001 by default."""

    experts: tuple[int, ...] = (2,)
    """moe: the number of experts. Several numbers make a hierarchy: 2 3 is two groups of three."""
    gating: Literal["soft", "hard"] = "soft"
    """moe: blend the experts, or give each case to one."""
    fit_by: Literal["gradient", "em"] = "gradient"
    """moe: gradient descent, or expectation-maximisation."""

    method: Method | None = None
    """defer, reject: the loss and the rule; confidence by default."""
    gate: Literal["input", "thresholds"] = "input"
    """defer, reject: the gate sees the case too, or is two thresholds on the risk (madras)."""
    estimator: Literal["expectation", "concrete"] = "expectation"
    """defer, reject: train the gate through its expectation, or a Concrete sample (madras)."""
    defer_cost: float | None = _within(None, 0, 100)
    """defer, reject: the cost of a deferral, where an error costs 1; 0 and 0.3 by default. For
    madras it is in nats of cross-entropy; 0 and 0.6 by default."""
    alpha: float | None = _within(None, 0, 1)
    """defer, reject: the α of softmax and realizable; 1 and 0.5 by default."""
    fairness: float = _within(0.0, 0)
    """defer, reject: the penalty on the system's disparate impact between groups."""
    budget: float | None = _within(None, 0, 1)
    """defer, reject: defer at most this share of the cases."""
    max_error: float | None = _within(None, 1e-6, 1)
    """defer, reject: guarantee that the model errs on at most this share of the cases it keeps."""
    confidence: float = _within(0.95, 0.5, 0.999999)
    """defer, reject: the probability with which --max-error holds."""
    calibration_share: float = _within(0.2, 0.01, 0.9)
    """defer, reject: the share of the training patients that sets --budget and --max-error."""
    simulate_expert: bool = False
    """defer, reject: draw a simulated expert's answers from the labels."""
    expert_accuracy: float = _within(0.95, 0, 1)
    """defer, reject: the simulated expert's accuracy outside its blind spot."""

    measure: Literal["disagreement", "variance", "entropy"] = "disagreement"
    """dup, uvc: the measure of a case's histogram of grades."""
    uncertainty_threshold: float | None = _within(None, 1e-6)
    """dup, uvc: from where the measure counts as a disagreement; 0.3, 2/9 and 0.5 by default."""
    variant: Literal["e2e", "c", "r", "rc", "p", "pc", "pr", "prc"] = "c"
    """dup, uvc: end to end, or with p on a classifier's frozen prelogits. r adds a regression on
    the measure itself (dup), and c calibrates."""
    referable: str | None = None
    """dup, uvc: the lowest referable grade in the adjudicated evaluation; by default the third."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            literals = [
                t for t in (setting.type, *get_args(setting.type)) if get_origin(t) is Literal
            ]
            if literals:
                if value not in (setting.default, *get_args(literals[0])):
                    raise unknown(flag(setting.name), str(value), get_args(literals[0]))
            elif "range" in setting.metadata and value is not None:
                low, high = setting.metadata["range"]
                whole = int in (setting.type, *get_args(setting.type))
                valid = isinstance(value, Integral if whole else Real) and math.isfinite(value)
                if not (valid and low <= value <= high):
                    kind = "a whole number" if whole else "a number"
                    is_open = high == _LARGEST and not (valid and value > high)
                    limits = f"of at least {low}" if is_open else f"from {low} to {high}"
                    raise InputError(f"{flag(setting.name)} is {value!r}. Give {kind} {limits}.")
                object.__setattr__(self, setting.name, int(value) if whole else float(value))
        experts = (self.experts,) if isinstance(self.experts, int) else tuple(self.experts)
        object.__setattr__(self, "experts", experts)
        if not (experts and min(experts) >= 1 and math.prod(experts) <= _MOST_EXPERTS):
            raise InputError(f"--experts must make from 1 to {_MOST_EXPERTS} experts in all.")
        for name in ("forbid", "raises_risk", "lowers_risk"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        if self.grouping is not None:
            object.__setattr__(self, "grouping", str(Path(self.grouping).expanduser().resolve()))
        if self.fine_tune and self.learning_rate is None:
            object.__setattr__(self, "learning_rate", 1e-4)
        if self.referable is not None:
            object.__setattr__(self, "referable", str(self.referable))
        if self.gate == "thresholds" or self.estimator == "concrete":
            if self.method not in (None, "madras"):
                raise InputError(
                    "--gate thresholds and --estimator concrete need --method madras. Use that."
                )
            object.__setattr__(self, "method", "madras")

    def changed(self) -> list[str]:
        """Returns the names of the settings that differ from their defaults."""
        return [s.name for s in fields(self) if getattr(self, s.name) != s.default]


@dataclass(frozen=True, kw_only=True)
class Workers:
    """Where to run the fits."""

    workers: int | None = None
    """The number of local processes; by default as many as fit on the cores. 0 uses this one."""
    threads: int = 1
    """The threads of each fit. Results are the same for any workers with the same threads."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then run the fits. They must see --out."""

    def __post_init__(self) -> None:
        if self.threads < 1 or (self.workers or 0) < 0:
            raise InputError("Give at least 1 for --threads, and at least 0 for --workers.")
