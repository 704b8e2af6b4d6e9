"""A user's own table, with one row a case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.reading.answers import AnswerColumns
from clinzoo.datasets.reading.case_rows import CaseColumns
from clinzoo.datasets.reading.cases import read_groups
from clinzoo.datasets.reading.numbers import NumberFormat, TextValues
from clinzoo.datasets.reading.record import DateOrder, Decimal, Reading
from clinzoo.datasets.reading.rows import FileFormat
from clinzoo.datasets.reading.table import Table
from clinzoo.datasets.reading.times import parse_moments
from clinzoo.runtime.errors import InputError, listing


def load(
    path: Path | pd.DataFrame,
    *,
    id_column: str = IfPresent("id"),
    label_column: str = IfPresent("label"),
    expert_column: str = IfPresent("expert"),
    group_column: str = IfPresent("group"),
    patient_column: str = IfPresent("patient_id"),
    start_column: str | None = None,
    split_column: str | None = None,
    rater_columns: Sequence[str] = (),
    adjudicated_column: str = IfPresent("adjudicated"),
    classes: Sequence[str] | None = None,
    positive: str | None = None,
    categorical: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    text_values: TextValues = "refuse",
    decimal: Decimal | None = None,
    date_order: DateOrder | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Cohort:
    """Reads CSV, TSV, Parquet, xlsx or a DataFrame. Every column without a role is a feature.

    `reading` is the record of how the training data was read, and is not a flag.
    """
    record = Reading.of(reading)
    columns = CaseColumns(
        id=id_column,
        patient=patient_column,
        group=group_column,
        answers=AnswerColumns(
            label_column, expert_column, rater_columns, adjudicated_column, classes, positive
        ),
        categorical=categorical,
        others=[*ignore_columns, *filter(None, (start_column, split_column))],
    )
    table = columns.open(path, "the DataFrame", FileFormat(encoding, sheet), record)
    if start_column and start_column not in table and not record.stored:
        raise InputError(
            f"{table.path} has no column {start_column!r} to say when its stays began. Name a "
            f"column of dates with --start-column. Its columns are {listing(table.columns, 40)}."
        )
    cohort = columns.read(table, NumberFormat(decimal, text_values), record)
    if not cohort.static_names:
        cure = f"The training data had {listing(record.kinds)}" if record.stored else "Add some"
        raise InputError(
            f"{table.path} has no feature: its columns are {listing(table.columns)}. {cure}."
        )
    options = {**cohort.origin.options, "reading": record.as_json()}
    origin = replace(cohort.origin, options=options, flow={"rows": len(table)})
    return replace(
        cohort,
        starts=_starts(table, start_column, date_order, date_format, record),
        split_columns=read_groups(table, split_column) if split_column else {},
        origin=origin,
    )


def _starts(
    table: Table, name: str | None, order: DateOrder | None, form: str | None, record: Reading
) -> NDArray[np.float64] | None:
    """Returns when each stay began, in hours since 1970, if the table says."""
    if name is None or name not in table:
        return None
    try:
        return parse_moments(table, name, form).read(order) / 3600
    except InputError:
        # A prediction needs no start, and a few new cases may not settle the order of a date.
        if record.stored and isinstance(name, IfPresent):
            return None
        raise
