"""The warnings of datasets/doubts.py for one stay, in a TensorFlow graph."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from clinzoo.datasets import doubt_words as words
from clinzoo.layers.tensor import Tensor
from clinzoo.runs.intake import Intake

# Whether a reason holds, and its words.
Reasons = list[tuple[Tensor, Tensor]]
# Names, each with whether something holds of it.
Flags = list[tuple[str, Tensor]]


class Findings(NamedTuple):
    """What putting a stay into steps has shown.

    Attributes:
        series: `[steps, variables]`.
        static: `[statics]`.
        last_hour: The time of the stay's last value, or minus infinity.
        given_variables: Which variables had a number in the window, plausible or not.
        given_statics: Which statics had one.
        unknown_names: How many of the names that were given the model does not know.
        unknown_levels: Each variable or static that has levels, and whether one was unknown.
    """

    series: Tensor
    static: Tensor
    last_hour: Tensor
    given_variables: Tensor
    given_statics: Tensor
    unknown_names: Tensor
    unknown_levels: Flags


def warning_of(found: Findings, intake: Intake) -> Tensor:
    """Returns the stay's warning, which is empty if there is no doubt."""
    count = tf.strings.as_string(found.unknown_names)
    reasons = [
        *_of_window(found, intake),
        *_of_values(found, intake),
        *_of_implausible(found, intake),
        (found.unknown_names > 0, tf.strings.join([words.UNKNOWN_NAMES, count])),
        *((holds, words.UNKNOWN_LEVEL + name) for name, holds in found.unknown_levels),
    ]
    holds, texts = (tf.stack(column) for column in zip(*reasons, strict=True))
    return tf.strings.reduce_join(tf.gather_nd(texts, tf.where(holds)), separator="; ")


def _of_window(found: Findings, intake: Intake) -> Reasons:
    if not intake.reads_series:
        return []
    is_measured = ~tf.math.is_nan(found.series)
    is_read = np.array([intake.reads(name) for name in intake.schema.variables])
    is_unread = ~tf.reduce_any(is_measured & is_read)
    if intake.is_rolling:
        return [(is_unread, words.NO_DATA_READ)]
    # The step 0 stands for a stay without data.
    steps = tf.where(tf.reduce_any(is_measured, axis=1))[:, 0] + 1
    last = tf.maximum(tf.reduce_max(steps), 0)
    first = tf.minimum(tf.reduce_min(steps), last)
    window = intake.window_hours
    ending = tf.gather(_by_step(intake.early_ends, words.ends_early(window), intake), last)
    beginning = tf.gather(_by_step(intake.late_begins, words.begins_late(window), intake), first)
    hours = tf.strings.as_string(tf.floor(found.last_hour + 0.5), precision=0)
    before, after = words.lasts_long(window)
    lasting = tf.strings.join([before, hours, after])
    return [
        (last == 0, words.NO_DATA),
        (is_unread & (last > 0), words.NO_DATA_READ),
        ((ending != "") & (found.last_hour < window), ending),
        (beginning != "", beginning),
        (found.last_hour > intake.lasts_past, lasting),
    ]


def _of_implausible(found: Findings, intake: Intake) -> Reasons:
    """The warnings of the first variable, and of each static, that is all implausible."""
    schema = intake.schema
    is_dropped = found.given_variables & tf.reduce_all(tf.math.is_nan(found.series), axis=0)
    is_dropped &= np.array([intake.reads(name) for name in schema.variables])
    texts = [words.IMPLAUSIBLE + name for name in schema.variables]
    first = tf.strings.reduce_join(tf.gather_nd(texts, tf.where(is_dropped)[:1]))
    reasons = [(first != "", first)]
    is_dropped = found.given_statics & tf.math.is_nan(found.static)
    for name in intake.limited_statics:
        holds = tf.gather(is_dropped, schema.static_names.index(name))
        reasons.append((holds, words.IMPLAUSIBLE + name))
    return reasons


def _by_step(hours: Mapping[int, float], reason: words.Reason, intake: Intake) -> list[str]:
    return [
        reason.around(f"{hours[step]:g}") if step in hours else ""
        for step in range(intake.schema.steps + 1)
    ]


def _of_values(found: Findings, intake: Intake) -> Reasons:
    if not intake.checked:
        return []
    schema = intake.schema
    columns = [
        len(schema.variables) + schema.static_names.index(name)
        if is_static
        else schema.variables.index(name)
        for name, is_static, _ in intake.checked
    ]
    # A static is checked as a variable that has its value in every step.
    both = tf.concat([found.series, tf.tile(found.static[None], [schema.steps, 1])], axis=1)
    values = tf.gather(both, columns, axis=1)
    limits = np.array([checked.limits for checked in intake.checked], np.float32)
    low, high, too_small, very_low, very_high = limits.T
    is_far = (values < low) | (values > high) | ((values > 0) & (values < too_small))
    far = tf.reduce_sum(tf.cast(is_far, tf.int32), axis=0)
    known = tf.reduce_sum(tf.cast(~tf.math.is_nan(values), tf.int32), axis=0)
    is_doubtful = (far > 0) & (2 * far >= known)
    is_doubtful |= tf.reduce_any((values < very_low) | (values > very_high), axis=0)
    names = [checked.name for checked in intake.checked]
    names = tf.unique(tf.gather_nd(names, tf.where(is_doubtful))).y
    listed = tf.strings.reduce_join(names[: words.FAR_NAMES], separator=", ")
    others = tf.size(names) - words.FAR_NAMES
    more = tf.where(
        others > 0, tf.strings.join([" and ", tf.strings.as_string(others), " more"]), ""
    )
    return [(tf.reduce_any(is_doubtful), tf.strings.join([words.FAR, listed, more]))]
