"""The SavedModel's signature `observations`: one stay's raw observations to its risk.

It works on text and on 64-bit times, which keras.ops lacks, so it is written in TensorFlow.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from clinzoo.datasets.grid import STEP_ROUNDING
from clinzoo.datasets.variables import Variable
from clinzoo.inputs import EXPERT
from clinzoo.layers.tensor import Tensor
from clinzoo.runs.intake import LARGEST, Intake, limits_of
from clinzoo.runs.signature_warnings import Findings, Flags, warning_of

Tensors = dict[str, Tensor]
Endpoint = Callable[[Tensors], Tensors]


class _Rows(NamedTuple):
    """The observations from the stay's start up to now. A step counts from the window's first."""

    names: Tensor
    hours: Tensor
    values: Tensor
    steps: Tensor


class Signature:
    """Puts a stay's observations into steps as training did, and calls the model.

    Args:
        intake: What the model takes in.
        serve: The model, from a batch of `series` and `static` to its named outputs.
        takes_expert: Whether the model also takes a clinician's judgement, or NaN for none.
    """

    def __init__(self, intake: Intake, serve: Endpoint, takes_expert: bool = False) -> None:
        self.intake, self.schema, self.serve = intake, intake.schema, serve
        self.passed_on = [EXPERT] * takes_expert

    @property
    def specs(self) -> dict[str, tf.TensorSpec]:
        kinds = {
            "variables": ([None], tf.string),
            "times": ([None], tf.float64),
            "values": ([None], tf.string if self.intake.has_text else tf.float64),
            "now": ([], tf.float64),
            "static_names": ([None], tf.string),
            "static_values": ([None], tf.string),
            **dict.fromkeys(self.passed_on, ([], tf.float32)),
        }
        return {name: tf.TensorSpec(*kind, name) for name, kind in kinds.items()}

    def answer(self, inputs: Tensors) -> Tensors:
        """Returns the model's outputs for one stay, its `warning`, and its `unknown_names`."""
        _check(inputs)
        whole_steps = self._step_of(inputs["now"])
        rows = self._rows(inputs, whole_steps)
        is_named = rows.names[:, None] == _texts([feed.observed for feed in self.intake.feeds])
        numbers = self._numbers(rows, is_named)
        series = self._series(numbers, rows.steps)
        texts = self._static_texts(inputs)
        given = self._static_numbers(texts)
        static, unknown_statics = self._static(texts, given, whole_steps)
        case = {"series": series, "static": static, **{n: inputs[n] for n in self.passed_on}}
        outputs = self.serve({name: tensor[None] for name, tensor in case.items()})

        is_inside = (rows.steps >= 0) & (rows.steps < self.schema.steps)
        strangers = _kept(rows.names, is_inside & ~tf.reduce_any(is_named, axis=1))
        is_static = _is_among(inputs["static_names"], self.schema.static_names)
        is_static &= inputs["static_names"] != (self.intake.clock or "")
        unknown_names = tf.size(tf.unique(strangers).y) + tf.reduce_sum(
            tf.cast(~is_static, "int32")
        )
        is_number = tf.abs(numbers) <= LARGEST
        findings = Findings(
            series=series,
            static=static,
            last_hour=tf.reduce_max(_kept(rows.hours, tf.reduce_any(is_number, axis=1))),
            given_variables=tf.reduce_any(is_number & is_inside[:, None], axis=0),
            given_statics=tf.abs(given) <= LARGEST,
            unknown_names=unknown_names,
            unknown_levels=[*self._unknown_levels(rows, is_inside), *unknown_statics],
        )
        has_risk = whole_steps >= 1 if self.intake.is_rolling else inputs["now"] >= 0
        warning = tf.where(has_risk, warning_of(findings, self.intake), self.intake.too_soon)
        answers = {name: tf.where(has_risk, output[0], np.nan) for name, output in outputs.items()}
        return answers | {"warning": warning, "unknown_names": unknown_names}

    def _step_of(self, hours: Tensor) -> Tensor:
        return tf.floor(hours / self.schema.step_hours + STEP_ROUNDING)

    def _rows(self, inputs: Tensors, whole_steps: Tensor) -> _Rows:
        columns = [inputs[name] for name in ("variables", "times", "values")]
        places = tf.where((inputs["times"] >= 0) & (inputs["times"] < inputs["now"]))[:, 0]
        if self.intake.binning.drops_copies:
            places = _first_copies(columns, places)
        names, hours, values = (tf.gather(column, places) for column in columns)
        steps = self._step_of(hours)
        if self.intake.binning.includes_end:
            steps -= tf.cast(hours == self.intake.window_hours, steps.dtype)
        if self.intake.is_rolling:
            steps -= whole_steps - self.schema.steps
        return _Rows(names, hours, values, steps)

    def _numbers(self, rows: _Rows, is_named: Tensor) -> Tensor:
        """Returns `[rows, variables]`: what each row says of each variable, or NaN for nothing."""
        if not self.intake.has_text:
            return tf.where(is_named, rows.values[:, None], _doubles(np.nan))
        is_level = np.array([feed.level is not None for feed in self.intake.feeds])
        is_named &= (rows.values != "")[:, None]
        numbers = _parsed(rows.values, tf.reduce_any(is_named & ~is_level, axis=1))
        matches = rows.values[:, None] == _texts([feed.level or "" for feed in self.intake.feeds])
        values = tf.where(is_level, tf.cast(matches, tf.float64), numbers[:, None])
        return tf.where(is_named, values, _doubles(np.nan))

    def _series(self, numbers: Tensor, steps: Tensor) -> Tensor:
        """Returns `[steps, variables]`: the sum or the mean of each step's plausible values."""
        variables, length = [feed.variable for feed in self.intake.feeds], self.schema.steps
        is_plausible = _is_plausible(numbers, variables)
        # A row in the segment -1 is left out.
        segments = tf.cast(tf.where((steps >= 0) & (steps < length), steps, -1), tf.int32)
        totals = tf.math.unsorted_segment_sum(tf.where(is_plausible, numbers, 0), segments, length)
        counts = tf.math.unsorted_segment_sum(tf.cast(is_plausible, tf.float64), segments, length)
        divisors = tf.where([v.summed for v in variables], tf.minimum(counts, 1), counts)
        return tf.cast(totals / divisors, tf.float32)  # 0 / 0 is NaN, for not measured.

    def _static_texts(self, inputs: Tensors) -> Tensor:
        """Returns what was given for each static of the schema, or empty text."""
        is_named = _texts(self.schema.static_names)[:, None] == inputs["static_names"]
        return tf.strings.reduce_join(tf.where(is_named, inputs["static_values"], ""), axis=1)

    def _static_numbers(self, texts: Tensor) -> Tensor:
        """Returns the numbers that the model reads, plausible or not, and NaN for the rest."""
        numbers = set(self.intake.statics) - set(self.schema.categories)
        is_number = np.array([name in numbers for name in self.schema.static_names], bool)
        return _parsed(texts, (texts != "") & is_number)

    def _static(self, texts: Tensor, numbers: Tensor, whole_steps: Tensor) -> tuple[Tensor, Flags]:
        """Returns the model's statics, and for each category whether its level is unknown."""
        names, categories = self.schema.static_names, self.schema.categories
        limits = [self.intake.binning.static(name) for name in names]
        static = tf.where(_is_plausible(numbers, limits), numbers, _doubles(np.nan))
        unknown = []
        for at, name in enumerate(names):
            is_own = np.arange(len(names)) == at
            if name == self.intake.clock:
                static = tf.where(is_own, whole_steps * self.schema.step_hours, static)
            elif name in categories and name in self.intake.statics:
                spellings, text = self.intake.spellings(name), tf.gather(texts, at)
                codes = _doubles([categories[name][level] for level in spellings.values()])
                matches = text == _texts([*spellings])
                is_known = tf.reduce_any(matches)
                code = tf.reduce_sum(_kept(codes, matches))
                static = tf.where(is_own & is_known, code, static)
                unknown.append((name, ~is_known & (text != "")))
        return tf.cast(static, tf.float32), unknown

    def _unknown_levels(self, rows: _Rows, is_inside: Tensor) -> Flags:
        found = []
        for name, levels in self.intake.levels_read.items():
            is_own = is_inside & (rows.names == name)
            found.append((name, tf.reduce_any(is_own & ~_is_among(rows.values, [*levels, ""]))))
        return found


def _check(inputs: Tensors) -> None:
    """Fails a call whose lists do not match, since TensorFlow would broadcast a list of one."""
    sizes = {name: tf.size(tensor) for name, tensor in inputs.items()}
    is_whole = (sizes["variables"] == sizes["times"]) & (sizes["variables"] == sizes["values"])
    is_whole &= sizes["static_names"] == sizes["static_values"]
    is_whole &= sizes["static_names"] == tf.size(tf.unique(inputs["static_names"]).y)
    is_whole &= tf.math.is_finite(inputs["now"])
    message = (
        "Give each of `variables` one of `times` and `values`, name each of `static_names` once "
        "with one of `static_values`, and give `now` a number."
    )
    tf.raw_ops.Assert(condition=is_whole, data=[message])


def _first_copies(columns: Sequence[Tensor], places: Tensor) -> Tensor:
    """Returns those of some places whose row is not a copy of an earlier one."""
    keys = [tf.unique(tf.gather(column, places)).idx for column in columns]
    _, kinds = tf.raw_ops.UniqueV2(x=tf.stack(keys, axis=1), axis=[0])
    return tf.math.unsorted_segment_min(places, kinds, tf.size(tf.unique(kinds).y))


def _is_plausible(numbers: Tensor, variables: Sequence[Variable]) -> Tensor:
    low, high = np.reshape([limits_of(variable) for variable in variables], (-1, 2)).T
    return (numbers >= low) & (numbers <= high)


def _parsed(texts: Tensor, is_number: Tensor) -> Tensor:
    """Returns the numbers, and NaN for the other texts. One that is no number fails the call."""
    return tf.strings.to_number(tf.where(is_number, texts, "nan"), tf.float64)


def _is_among(texts: Tensor, choices: Sequence[str]) -> Tensor:
    return tf.reduce_any(texts[:, None] == _texts(choices), axis=1)


def _kept(values: Tensor, is_kept: Tensor) -> Tensor:
    return tf.gather_nd(values, tf.where(is_kept))


def _texts(texts: Sequence[str]) -> Tensor:
    return tf.constant([*texts], tf.string)


def _doubles(numbers: float | Sequence[float]) -> Tensor:
    return tf.constant(numbers, tf.float64)
