"""The words of a case's warning. `predict` and the exports share these."""

from typing import NamedTuple

NO_VALUE = "no value that the model reads"
NO_DATA = "empty window: no data"
NO_DATA_READ = "empty window: no data that the model reads"
FAR = "far outside the training range: "
FAR_NAMES = 3  # Any further names are only counted.
IMPLAUSIBLE = "only implausible values: "
UNKNOWN_NAMES = "unknown names: "
UNKNOWN_LEVEL = "unknown level: "


class Reason(NamedTuple):
    """The words of a warning, around a number of hours."""

    before: str
    after: str

    def around(self, hours: str) -> str:
        return self.before + hours + self.after


def ends_early(window_hours: float) -> Reason:
    return Reason("incomplete window: data end at ", f" of {window_hours:g} h")


def begins_late(window_hours: float) -> Reason:
    return Reason("incomplete window: data begin at ", f" of {window_hours:g} h")


def lasts_long(window_hours: float) -> Reason:
    return Reason("data past the window: to ", f" h, of a window of {window_hours:g} h")
