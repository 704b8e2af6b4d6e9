"""Apply a trained model to other cases."""

from dataclasses import dataclass, field
from pathlib import Path

import tyro

from clinzoo.datasets.options import SourceOptions
from clinzoo.scripts.command import execute


@dataclass(frozen=True)
class Flags:
    """Apply a trained model to other cases. Labels are not needed."""

    run: tyro.conf.Positional[Path]
    """The run folder."""
    data: str
    """NAME, NAME:PATH or a prepared .npz. It is read with the training data's options, unless
    you give others."""
    out: Path
    """The CSV file to write, with one row a case, or a step for a rolling model; for dup and uvc,
    the most uncertain first."""
    overwrite: bool = False
    """Replace --out if it exists."""
    allow_missing: bool = False
    """Count a variable that the data lacks as never measured."""
    source: SourceOptions = field(default_factory=SourceOptions)


def run(flags: Flags) -> None:
    from clinzoo import load_run
    from clinzoo.report.provenance import outcome_note
    from clinzoo.runs.files import write_csv
    from clinzoo.runtime.atomic import check_free, new_file

    trained = load_run(flags.run)
    check_free(flags.out, flags.overwrite)
    table = trained.predict(flags.data, allow_missing=flags.allow_missing, **flags.source.given())
    if "rank" in table:  # second opinions make a worklist
        table = table.sort_values("rank")
    with new_file(flags.out, flags.overwrite) as draft:
        write_csv(table, draft)
    print(outcome_note(trained.config, trained.schema))
    doubtful = (table["warning"] != "").sum()
    print(f"Wrote {len(table):,} predictions to {flags.out}, {doubtful:,} of them with a warning.")


if __name__ == "__main__":
    execute(Flags, run)
