"""The words of a case's warning. `predict` and the exports share these."""

NO_VALUE = "no value that the model reads"
NO_DATA = "empty window: no data"
NO_DATA_READ = "empty window: no data that the model reads"
FAR = "far outside the training range: "
FAR_NAMES = 3  # Any further names are only counted.
IMPLAUSIBLE = "only implausible values: "
UNKNOWN_NAMES = "unknown names: "
UNKNOWN_LEVEL = "unknown level: "
