"""Check an installation's results against its acceptance kit."""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from clinzoo.scripts.command import execute


@dataclass(frozen=True)
class Flags:
    """Check an installation's results against its acceptance kit. If any case differs, the exit
    code is 1."""

    kit: tyro.conf.Positional[Path]
    """The kit's folder, which export wrote."""
    results: Path
    """The results for the kit's patients, as CSV, xlsx or Parquet: stay_id, risk and warning."""


def run(flags: Flags) -> None:
    from clinzoo import check_kit

    verdict = check_kit(flags.kit, flags.results)
    for case in verdict.differences.itertuples():
        print(f"{case.stay_id} ({case.tests}): {case.fault}.")
    if not verdict.has_warnings:
        print("The results have no column `warning`, so the warnings were not checked.")
    if not verdict.passed:
        print(f"FAILED: {len(verdict.differences)} of {verdict.cases} cases differ.")
        sys.exit(1)
    print(f"Passed: all {verdict.cases} cases agree, to within {verdict.largest:.1g}.")


if __name__ == "__main__":
    execute(Flags, run)
