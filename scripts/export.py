"""Write a model as SQL or a SavedModel for raw observations, with an acceptance kit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from clinzoo.scripts.command import execute


@dataclass(frozen=True)
class Flags:
    """Write a model so that it takes raw observations, and beside it an acceptance kit."""

    run: tyro.conf.Positional[Path]
    """The run folder, which stays as it is."""
    to: Literal["sql", "saved-model"]
    """sql is one SELECT, for a term model. saved-model is for any model of time series."""
    out: Path
    """The SQL file, or the SavedModel's folder. The kit of risk.sql is the folder risk-kit."""
    dialect: str | None = None
    """For sql, the database: duckdb or postgres; or, untested, tsql (SQL Server), mysql, snowflake,
    bigquery or databricks."""
    overwrite: bool = False
    """Replace an earlier export and its kit."""


def run(flags: Flags) -> None:
    from clinzoo import export

    path, kit = export(**vars(flags))
    print(f"Wrote {path}, and its acceptance kit {kit}.")
    print(f"Whoever installs it should start with {kit / 'sheet.html'}.")


if __name__ == "__main__":
    execute(Flags, run)
