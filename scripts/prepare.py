"""Read a source once, and store it as a prepared file."""

from dataclasses import dataclass, field
from pathlib import Path

from clinzoo.datasets.options import SourceOptions
from clinzoo.scripts.command import execute


@dataclass(frozen=True)
class Flags:
    """Read a source once, and store it as a prepared .npz that --data opens at once."""

    data: str
    """NAME or NAME:PATH, as in physionet2012:set-a.tar.gz."""
    out: Path
    """The .npz file to write."""
    overwrite: bool = False
    """Replace --out if it exists."""
    source: SourceOptions = field(default_factory=SourceOptions)


def run(flags: Flags) -> None:
    from clinzoo import load_data, save_data
    from clinzoo.datasets.atomic import check_free
    from clinzoo.datasets.description import flow_table, variable_table
    from clinzoo.datasets.prepared import check_name
    from clinzoo.datasets.progress import log
    from clinzoo.report.terminal import print_cohort, say

    check_name(flags.out)
    check_free(flags.out, flags.overwrite)
    cohort = load_data(flags.data, **flags.source.given())
    save_data(cohort, flags.out, overwrite=flags.overwrite)
    print_cohort(flow_table(cohort.origin), variable_table(cohort), dict(cohort.origin.ignored))
    positive, negative = (int((cohort.label == value).sum()) for value in (1, 0))
    unlabelled = len(cohort) - positive - negative
    if unlabelled:
        log.warning("Training needs every label. Add them to %s.", cohort.origin.labels_from)
    say(
        f"Wrote {len(cohort):,} {'simulated ' * cohort.origin.simulated}cases to {flags.out}: "
        f"{positive:,} positive{f', {unlabelled:,} without a label' if unlabelled else ''}; "
        f"{cohort.steps} steps of {cohort.step_hours:g} h, {len(cohort.variables)} variables, "
        f"{len(cohort.static_names)} statics."
    )


if __name__ == "__main__":
    execute(Flags, run)
