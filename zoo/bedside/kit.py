"""The acceptance kit: simulated patients, their expected answers, and a sheet for hospital IT."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from clinzoo.bedside.checking import digest_of
from clinzoo.bedside.patients import Edges, simulated_records
from clinzoo.bedside.records import Records, loading_sql
from clinzoo.bedside.reference import expected_answers
from clinzoo.bedside.sheet import sheet_page
from clinzoo.bedside.sql_text import DIALECTS
from clinzoo.runs.applying import run_outputs
from clinzoo.runs.files import write_files
from clinzoo.runs.intake import Intake
from clinzoo.runs.run import Run

# The columns of concepts.csv that hold a value at which a term changes.
_EDGES = ["threshold", "low", "high"]


@dataclass(frozen=True)
class Kit:
    """A run's kit. The same run always gives the same one.

    Attributes:
        expected: Each stay's `stay_id`, answer and `warning`, and what it `tests`.
    """

    run: Run
    intake: Intake
    records: Records
    expected: pd.DataFrame

    @classmethod
    def of(cls, run: Run, intake: Intake) -> "Kit":
        records, tests = simulated_records(intake, edges_of(run.concepts))
        expected = expected_answers(records, intake, partial(run_outputs, run))
        return cls(run, intake, records, expected.assign(tests=tests))

    def write(self, folder: Path, exported: str, dialect: str | None) -> None:
        """Fills a folder, for the export of that name. A SavedModel has no dialect."""
        write_files(folder, {**self.records.tables, "expected": self.expected.round(8)})
        if dialect and DIALECTS[dialect].is_tested:
            (folder / "tables.sql").write_text(loading_sql(self.records), "utf-8")
        record = {
            "export": exported,
            "dialect": dialect,
            "simulated": True,
            "cases": len(self.expected),
            "expected_digest": digest_of(folder / "expected.csv"),
        }
        write_files(folder, {"sheet": sheet_page(self.run, self.intake, record), "kit": record})


def edges_of(terms: pd.DataFrame | None) -> Edges:
    """Returns the values at which some rows of a concepts.csv change."""
    if terms is None:
        return {}
    edges = terms.melt("variable", [*terms.filter(_EDGES)], "column", "edge").dropna()
    return {str(name): own["edge"].tolist() for name, own in edges.groupby("variable")}
