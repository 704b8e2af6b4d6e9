"""Refit a model to an edited concepts.csv, as a new run."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from clinzoo.scripts.command import execute


@dataclass(frozen=True)
class Flags:
    """Refit a model to an edited copy of its concepts.csv, as a new run."""

    run: tyro.conf.Positional[Path]
    """The run folder, which stays as it is."""
    concepts: Path
    """The edited table, as CSV or xlsx."""
    out: Path | None = None
    """The new run's folder. By default, a fresh numbered one under runs/."""
    overwrite: bool = False
    """Replace another finished run in --out."""
    data: str | None = None
    """Where the run's data is, if it has moved."""
    test_data: str | None = None
    """Where its test data is, if it has moved."""


def run(flags: Flags) -> None:
    from clinzoo import edit
    from clinzoo.report.terminal import print_run

    print_run(edit(**vars(flags)))


if __name__ == "__main__":
    execute(Flags, run)
