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
    import numpy as np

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
    if unlabelled := int(np.isnan(cohort.label).sum()):
        log.warning(
            "%d cases have no label. To train, add them to %s.",
            unlabelled,
            cohort.origin.labels_from,
        )
    classes = len(cohort.class_names)
    labels = (
        f"{int((cohort.label == 1).sum()):,} positive" if classes == 2 else f"{classes} classes"
    )
    cases = f"{len(cohort):,} {'simulated ' * cohort.origin.simulated}cases"
    say(f"Wrote {cases} to {flags.out}: {labels}; {cohort.layout}.")


if __name__ == "__main__":
    execute(Flags, run)
