"""The settings of the encoders that end as a list of terms, with one class for each recipe."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from clinzoo.settings.part import setting
from clinzoo.settings.training import DescentSettings

# The strength of each penalty on a logistic model's weights, at a `penalty_strength` of 1.
_STRENGTHS = {"ridge": 3e-2, "lasso": 1e-2, "horseshoe": 1e-3}

Recipe = Literal["search", "gradient", "paper", "card"]

# The recipes that search for terms. They stop nothing early, so need no validation cases to fit.
SEARCHES = ("search", "card")
LEARNED_GROUPING = "learned"
CARD_LINES = 10
# A run that records none of these settings was searched without the rules that they set.
WITHOUT_RULES = {"plausible": False, "plain_terms": False, "parsimony": False, "max_habit_share": 1}


@dataclass(frozen=True, kw_only=True)
class TermSettings(DescentSettings):
    """What every recipe has."""

    group = "term model"

    recipe: Recipe = setting(
        "search",
        "How the terms are found: by a search that gradient descent then tunes, from windows "
        "that are learned by gradient alone, or after Wu et al. (2022). A flag that only one "
        "recipe reads picks that recipe. A points card has the recipe card.",
    )
    terms: int | None = setting(
        None,
        "The most terms in the final model; by default 10 a concept, or 40, or a card's 10 lines.",
        1,
        1000,
    )
    forbid: tuple[str, ...] = setting((), "Variables that the model may not use.")
    habits: bool = setting(True, "Allow terms about when and how often something was measured.")
    log_scales: bool = setting(True, "Put variables with a long right tail on a log scale.")
    teacher_share: float = setting(
        0.8,
        "How much the terms are fitted to a black box's out-of-fold risks and not to the labels.",
        high=1,
    )
    refit_ridge: float = setting(
        5.0, "The ridge penalty on the chosen terms, beside the summed log-loss."
    )

    def most_terms(self, concepts: int) -> int:
        """Returns `terms`, or its default for a model with so many concepts, which may be 0."""
        return self.terms or (10 * concepts if concepts else 40)


@dataclass(frozen=True, kw_only=True)
class ConceptSettings(TermSettings):
    """What every recipe of the concept model has."""

    concepts: int = setting(4, "The number of concepts.", 1, 100)


@dataclass(frozen=True, kw_only=True)
class RuleSettings(TermSettings):
    """What a search for terms and a search for a card's lines share."""

    group = "search and card recipe"

    plausible: bool = setting(
        True,
        "A value that moves further from normal never lowers the risk, and no term goes against "
        "its own association with the outcome or cancels another.",
    )
    raises_risk: tuple[str, ...] = setting(
        (), "Variables of which a higher value may never lower the risk."
    )
    lowers_risk: tuple[str, ...] = setting(
        (), "Variables of which a higher value may never raise the risk."
    )
    use_validation: bool = setting(
        True, "Once the validation split is scored, fit the model again with its cases too."
    )


@dataclass(frozen=True, kw_only=True)
class CardSettings(RuleSettings):
    """Of a points card."""

    group = "points card"

    recipe: Recipe = "card"
    max_points: int = setting(8, "The most points that a line can give.", 1, 100)


@dataclass(frozen=True, kw_only=True)
class SearchSettings(RuleSettings):
    """Of a search for terms, which gradient descent then tunes."""

    group = "search recipe"

    plain_terms: bool = setting(
        True,
        "Use what clinicians say: round windows and thresholds, and derived variables such as the "
        "shock index. Without it, the terms are those of the paper.",
    )
    parsimony: bool = setting(
        True, "Keep only the terms that the data support. Without it, the model has all --terms."
    )
    max_habit_share: float = setting(
        0.15, "The largest share of the weight for terms about measuring.", high=1
    )
    gradual_thresholds: bool = setting(
        False, 'Allow thresholds that a value passes by degrees, written "above about".'
    )
    swap_rounds: int = setting(
        4,
        "Rounds of replacing terms. Those after the first try other windows and thresholds.",
        0,
        20,
    )
    tune_epochs: int = setting(
        10,
        "The epochs of gradient descent on the terms that the search found, up to --epochs. "
        "0 keeps their windows and thresholds.",
    )


@dataclass(frozen=True, kw_only=True)
class ConceptSearchSettings(SearchSettings, ConceptSettings):
    """Of that search for the concept model."""

    grouping: str | None = setting(
        None,
        "A table with the columns variable and concept, in place of the organ systems. With "
        "`learned`, the data decide.",
        is_path=True,
        keywords=(LEARNED_GROUPING,),
    )
    max_correlation: float = setting(
        0.33, "The correlation of two concepts above which it is penalised.", high=1
    )


@dataclass(frozen=True, kw_only=True)
class GradientSettings(TermSettings):
    """Of learning every summary's window by gradient, and then selecting terms.

    Attributes:
        as_in_paper: Whether the summaries and the last refit are those of Wu et al. (2022).
    """

    group = "gradient and paper recipe"
    as_in_paper: ClassVar[bool] = False

    recipe: Recipe = "gradient"
    initial_window: float = setting(
        1.0, "Where windows start, from 0 (the last step) to 1 (every step).", high=1
    )
    anneal_epochs: int = setting(20, "The epochs over which the windows' edges sharpen.")
    selection: Literal["greedy", "auroc", "weight"] = setting(
        "greedy",
        "Pick each next term by its gain in log-loss, by its gain in AUROC as the paper does, or "
        "by the size of its weight.",
    )


@dataclass(frozen=True, kw_only=True)
class PaperSettings(GradientSettings):
    """Where the recipe of Wu et al. (2022) differs from that."""

    as_in_paper = True

    recipe: Recipe = "paper"
    log_scales: bool = False
    teacher_share: float = 0.0
    selection: Literal["greedy", "auroc", "weight"] = "auroc"


@dataclass(frozen=True, kw_only=True)
class ConceptGradientSettings(GradientSettings, ConceptSettings):
    """Of the concept model on every summary."""

    l1: float = setting(3e-3, "The L1 penalty on the concepts' weights, or on an mlp's head.")
    cosine: float = setting(1e-2, "The cosine penalty, which keeps concepts' weights apart.")


@dataclass(frozen=True, kw_only=True)
class ConceptPaperSettings(PaperSettings, ConceptGradientSettings):
    """Of the paper's concept model."""

    l1: float = 1e-3


@dataclass(frozen=True, kw_only=True)
class LinearGradientSettings(GradientSettings):
    """Of logistic regression on every summary."""

    penalty: Literal["ridge", "lasso", "horseshoe"] = setting(
        "lasso", "The kind of penalty on the weights."
    )
    penalty_strength: float = setting(
        1.0, "The penalty's strength, as a multiple of the default for its kind."
    )

    def head_penalties(self) -> dict[str, float]:
        return {self.penalty: _STRENGTHS[self.penalty] * self.penalty_strength}


@dataclass(frozen=True, kw_only=True)
class LinearPaperSettings(PaperSettings, LinearGradientSettings):
    """Of the paper's logistic regression."""
