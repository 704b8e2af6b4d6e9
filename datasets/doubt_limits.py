"""From where a case's data make its answer doubtful. `predict` and the exports share these."""

from typing import NamedTuple

from clinzoo.datasets.schema import Schema

# A window is incomplete if its data cover less than this share of what training cases cover.
_COVERED_SHARE = 0.75
# Data go on long past the window if they last this many windows.
_LONG_PAST = 1.5
# How far outside the training range most of a case's values must lie, and how far a single one,
# in widths of that range.
_FAR, _VERY_FAR = 2, 10
# A smaller unit shows as a ratio, such as glucose in mmol/L, which is 18 times too low.
_TOO_LOW = 4
# A value that lies on a limit is within it, whether it is held in 32 bits or in 64.
_ROUNDING = 1e-5


class SpanLimits(NamedTuple):
    """The hours of a stay that its data should reach, and should not pass."""

    begins_after: float
    ends_before: float
    lasts_past: float

    @classmethod
    def of(cls, schema: Schema) -> "SpanLimits":
        window = schema.steps * schema.step_hours
        usual_first, usual_last = schema.usual_span or (0, window)
        slack = (1 - _COVERED_SHARE) * (usual_last - usual_first)
        # Where the training stays went on as long, the export is of whole stays on purpose.
        lasts_past = max(_LONG_PAST * window, schema.longest_hours)
        return cls(usual_first + 2 * slack, usual_last - slack, lasts_past)


class FarLimits(NamedTuple):
    """The limits of one variable's values.

    A value is far if it is outside `low` to `high`, or between 0 and `too_small`. A case is
    doubtful if half of its values are far, or if one is outside `very_low` to `very_high`.
    """

    low: float
    high: float
    too_small: float
    very_low: float
    very_high: float

    @classmethod
    def of(cls, low: float, high: float) -> "FarLimits":
        """Returns the limits for a training range."""
        width = (high - low) or abs(high) or 1.0
        margin = _ROUNDING * (abs(low) + abs(high) + width)
        far, very_far = _FAR * width + margin, _VERY_FAR * width + margin
        too_small = (1 - _ROUNDING) * low / _TOO_LOW
        limits = low - far, high + far, too_small, low - very_far, high + very_far
        return cls(*(float(f"{limit:.8g}") for limit in limits))
