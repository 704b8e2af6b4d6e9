"""The options of reading a source. Each is a flag, and a keyword of `load_data`."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How to read the data. None leaves the choice to the source."""

    hours: float | None = None
    """The length of the observed window."""
    step_hours: float | None = None
    """The length of a step; 1 by default."""
    variables: str | None = None
    """Your own table of variables, with their units and plausible ranges."""

    def given(self) -> dict[str, Any]:
        """Returns the options that are set."""
        return {name: value for name, value in asdict(self).items() if value is not None}
