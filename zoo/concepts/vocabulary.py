"""What a term can be, and how a clinician would say it. Nothing here needs Keras."""

from typing import Any

import pandas as pd

# The columns that say which term a row is.
KEYS = ["variable", "summary", "window_hours", "threshold", "softness", "category"]

# The width of a threshold's edge, in standard deviations of its variable.
SHARP, GRADUAL = 0.1, 0.6

STATIC_WORDS = {
    "value": "",
    "category": "is {category}",
    "above": "is above {threshold}",
    "known": "is known",
}
STATIC_SUMMARIES = tuple(STATIC_WORDS)

WORDS = {
    "mean": "mean {window}",
    "variance": "variance {window}",
    "ever_measured": "measured at all {window}",
    "indicator_mean": "how often measured {window}",
    "indicator_variance": "how unevenly measured {window}",
    "switches": "starts and stops of measuring {window}",
    "first_measured": "time of the first measurement",
    "last_measured": "time of the last measurement",
    "share_above": "share above {threshold} {window}",
    "share_below": "share below {threshold} {window}",
    "slope": "trend {window}",
    "slope_error": "uncertainty of the trend {window}",
    "minimum": "lowest {window}",
    "maximum": "highest {window}",
    "latest": "last value",
    "latest_mask": "measured in the last {step:g} h",
}
WINDOWED = tuple(name for name, words in WORDS.items() if "{window}" in words)
THRESHOLDED = tuple(name for name, words in WORDS.items() if "{threshold}" in words)

# These see only when something was measured, which is one hospital's habit.
HABITS = (
    *("ever_measured", "indicator_mean", "indicator_variance", "switches"),
    *("first_measured", "last_measured", "slope_error", "latest_mask", "known"),
)

# These rise (1) or fall (-1) whenever a value rises.
DIRECTIONS = {
    **dict.fromkeys(("value", "mean", "minimum", "maximum", "latest", "share_above", "above"), 1),
    "share_below": -1,
}


def in_words(term: Any, step_hours: float) -> str:
    """Returns a row as a clinician would say it: "urine, mean over the last 9 h"."""
    threshold = f"{'about ' * (term.softness > 2 * SHARP)}{term.threshold:g} {term.unit}".strip()
    if term.summary in STATIC_WORDS:
        words = STATIC_WORDS[term.summary].format(category=term.category, threshold=threshold)
        return f"{term.variable} {words}".strip()
    words = WORDS[term.summary].format(
        window=f"over the last {term.window_hours:g} h",
        threshold=threshold,
        step=step_hours,
    )
    return f"{term.variable}, {words}"


def importances(concepts: pd.DataFrame) -> "pd.Series[float]":
    """Returns each row's share of Σ |weight · concept_weight|."""
    sizes = (concepts["weight"] * concepts.get("concept_weight", 1)).abs()
    return sizes / sizes.sum()


def habit_share(concepts: pd.DataFrame) -> float:
    """Returns how much of a model's weight rests on when things were measured."""
    return float(importances(concepts)[concepts["summary"].isin(HABITS)].sum())
