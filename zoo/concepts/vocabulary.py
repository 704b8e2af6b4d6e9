"""What a term can be, and how a clinician would say it. Nothing here needs Keras."""

from typing import Any

import pandas as pd

from clinzoo.datasets.meanings import LEVEL_MARK

# The columns that say which term a row is.
KEYS = ["variable", "summary", "window_hours", "threshold", "softness", "category"]

# The width of a share's threshold, in standard deviations of its variable.
STRICT, SHARP, GRADUAL = 0.0, 0.1, 0.6

STATIC_WORDS = {
    "value": "",
    "category": "is {category}",
    "above": "is above {threshold}",
    "known": "is known",
    "value_above": "in excess of {threshold}",
    "value_below": "short of {threshold}",
}
STATIC_SUMMARIES = tuple(STATIC_WORDS)

# Gradient descent starts from each of these for each variable.
DENSE_WORDS = {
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
WORDS = DENSE_WORDS | {
    "change": "change from before, {window}",
    "total": "total {window}",
    "mean_above": "mean excess above {threshold} {window}",
    "mean_below": "mean shortfall below {threshold} {window}",
    "maximum_above": "highest {window}, if above {threshold}",
    "minimum_below": "lowest {window}, if below {threshold}",
    "latest_above": "last value, if above {threshold}",
    "latest_below": "last value, if below {threshold}",
}
# A level of a variable whose values are text is 1 where it was charted, and 0 where another was.
LEVEL_WORDS = {
    "mean": "was {level}, share of the entries {window}",
    "maximum": "was {level} at any time {window}",
    "minimum": "was {level} throughout {window}",
    "latest": "was {level} when last charted",
}
WINDOWED = tuple(name for name, words in WORDS.items() if "{window}" in words)
THRESHOLDED = tuple(name for name, words in WORDS.items() if "{threshold}" in words)
STATIC_THRESHOLDED = tuple(name for name, words in STATIC_WORDS.items() if "{threshold}" in words)
SHARES = ("share_above", "share_below")
# These ask how far another summary passes a threshold.
PLAIN_SUMMARIES = {
    "maximum_above": "maximum",
    "minimum_below": "minimum",
    "latest_above": "latest",
    "latest_below": "latest",
}

# These see only when something was measured, which is one hospital's habit.
PLAIN_HABITS = ("ever_measured", "indicator_mean", "known")
HABITS = (
    *PLAIN_HABITS,
    *("indicator_variance", "switches", "first_measured", "last_measured", "slope_error"),
    "latest_mask",
)

# These see only the values above (1) or below (-1) their threshold.
SIDES = {name: -1 if name.endswith("below") else 1 for name in (*THRESHOLDED, *STATIC_THRESHOLDED)}
# These never fall (1), or never rise (-1), when any value rises.
DIRECTIONS = dict.fromkeys(("value", "mean", "minimum", "maximum", "latest", "total"), 1) | SIDES


def in_words(term: Any, step_hours: float) -> str:
    """Returns a row as a clinician would say it: "urine, mean over the last 8 h"."""
    if not pd.isna(getattr(term, "points", None)):
        unit = term.unit * (term.summary != "category")
        return f"{line_words(term)}: {band_words(term)}{f' ({unit})' * bool(unit)}"
    name, joint, words = worded(term, step_hours)
    return f"{name}{joint}{words}".strip()


def worded(term: Any, step_hours: float) -> tuple[str, str, str]:
    """Returns the three parts of that: the variable, what joins them, and the summary."""
    threshold = f"{'about ' * (term.softness > 2 * SHARP)}{term.threshold:g} {term.unit}".strip()
    if term.summary in STATIC_WORDS:
        words = STATIC_WORDS[term.summary].format(category=term.category, threshold=threshold)
        return term.variable, " ", words
    window = f"over the last {term.window_hours:g} h"
    name, mark, level = term.variable.partition(LEVEL_MARK)
    if mark and term.summary in LEVEL_WORDS:
        return name, " ", LEVEL_WORDS[term.summary].format(level=level, window=window)
    return (
        name,
        ", ",
        (
            f"{level}: " * bool(mark and term.summary not in HABITS)
            + WORDS[term.summary].format(window=window, threshold=threshold, step=step_hours)
        ),
    )


def line_words(band: Any) -> str:
    """Returns the line of a card that a band belongs to: "GCS, last value"."""
    if band.summary in STATIC_WORDS:
        return str(band.variable)
    window = f"over the last {band.window_hours:g} h"
    name, mark, level = band.variable.partition(LEVEL_MARK)
    if mark and band.summary in LEVEL_WORDS:
        return f"{name} {LEVEL_WORDS[band.summary].format(level=level, window=window)}"
    return f"{band.variable}, {WORDS[band.summary].format(window=window)}"


def band_words(band: Any) -> str:
    """Returns a band's range, which holds its low end and not its high one: "8 to under 12"."""
    if band.summary == "category":
        return str(band.category)
    if LEVEL_MARK in band.variable and band.summary != "mean" and 0.5 in (band.low, band.high):
        return "yes" if band.low == 0.5 else "no"
    if pd.isna(band.low):
        return "any value" if pd.isna(band.high) else f"under {band.high:.10g}"
    return f"{band.low:.10g} " + ("or more" if pd.isna(band.high) else f"to under {band.high:.10g}")


def importances(concepts: pd.DataFrame) -> "pd.Series[float]":
    """Returns each row's share of Σ |weight · concept_weight|."""
    sizes = (concepts["weight"] * concepts.get("concept_weight", 1)).abs()
    return sizes / sizes.sum()


def habit_share(concepts: pd.DataFrame) -> float:
    """Returns how much of a model's weight rests on when things were measured."""
    return float(importances(concepts)[concepts["summary"].isin(HABITS)].sum())
