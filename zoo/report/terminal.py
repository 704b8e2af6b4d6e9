"""What the commands print."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from clinzoo.report.wording import (
    concept_groups,
    data_note,
    headline,
    metric_rows,
    promise,
    text_tables,
)
from clinzoo.runs.csv_files import read_csv
from clinzoo.runs.run import Run

_console = Console(markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    """Prints a line without breaking it, so that paths can be copied."""
    _console.print(text, soft_wrap=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1
) -> None:
    """Prints a table whose first columns are text and whose others are figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for at, name in enumerate(header):
        table.add_column(
            Text(name), justify="left" if at < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    _console.print(table, "")


def print_cohort(flow: pd.DataFrame, variables: pd.DataFrame, ignored: dict[str, int]) -> None:
    """Prints what was kept and why."""
    if len(flow):
        rows = [(r.rule, f"{r.removed:,}", f"{r.left:,}") for r in flow.itertuples()]
        print_table(["cohort", "removed", "left"], rows)
    measured = [
        (name, unit, f"{share:.0%}", "–" if pd.isna(median) else f"{median:.4g}", f"{dropped:,}")
        for name, unit, share, median, dropped in variables.fillna({"unit": ""}).to_numpy()
    ]
    if measured:
        print_table(["variable", "unit", "coverage", "median", "implausible"], measured, 2)
    for reason, count in ignored.items():
        if count:
            say(f"Not used: {count:,} rows {reason}.")


def print_run(run: Run) -> None:
    """Prints the cohort, the terms, the figures and where the files are."""
    data = run.config["data"]
    say()
    if not data["simulated"]:
        tables = (read_csv(run.folder / name) for name in ("flow.csv", "variables.csv"))
        print_cohort(next(tables), next(tables), data["ignored"])
        say()
    if (concepts := run.concepts) is not None:
        rows = []
        for title, terms in concept_groups(concepts):
            rows += [(title, ""), *((f"  {words}", f"{weight:+.2f}") for words, weight in terms)]
        print_table(["term", "weight per SD"], rows)
    header, *figures = metric_rows(run.metrics)
    print_table(header, figures)
    experts = run.folder / "experts.csv"
    more = {"experts": read_csv(experts)} if experts.exists() else {}
    for header, *figures in text_tables(run.metrics["test"], more).values():
        print_table(header, figures)
    say(f"{data_note(run.config)} {promise(run.config)}".strip())
    say(headline(run.metrics["test"]))
    say()
    say(f"Run folder:  {run.folder}")
    say(f"Report:      {run.folder / 'report.html'}")
    say(f"SavedModel:  {run.folder / 'saved_model'}")
    say(f"TensorBoard: tensorboard --logdir {shlex.quote(str(run.folder / 'logs'))}")
