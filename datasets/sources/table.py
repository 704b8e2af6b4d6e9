"""A user's own table, with one row a case."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.progress import log
from clinzoo.datasets.reading.cases import read_patients, read_split
from clinzoo.datasets.reading.classes import BINARY, find_classes, level_cells, read_classes
from clinzoo.datasets.reading.numbers import Decimal, NumberFormat, TextValues
from clinzoo.datasets.reading.statics import read_statics
from clinzoo.datasets.reading.table import MISSING, read_table


def load(
    path: Path,
    *,
    id_column: str = IfPresent("id"),
    label_column: str = IfPresent("label"),
    expert_column: str = IfPresent("expert"),
    group_column: str = IfPresent("group"),
    patient_column: str = IfPresent("patient_id"),
    classes: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    text_values: TextValues = "refuse",
    decimal: Decimal | None = None,
) -> Cohort:
    """Reads CSV, TSV, Parquet or xlsx. Every column without a role is a feature."""
    roles = (id_column, label_column, expert_column, group_column, patient_column, *ignore_columns)
    required = [name for name in (*roles, *categorical) if not isinstance(name, IfPresent)]
    table = read_table(path, required, hints=roles)
    names = table.others((*roles, "split"))
    if not names:
        raise InputError(
            f"{path} has no feature: its columns are {listing(table.columns)}. Add some."
        )
    features = read_statics(table, names, categorical, NumberFormat(decimal, text_values))
    if id_column in table:
        table.check_unique(id_column)
    ids = table.text(id_column) if id_column in table else np.arange(1, len(table) + 1).astype(str)

    answered = [name for name in (label_column, expert_column) if name in table]
    if classes is None:
        classes = find_classes(table, answered[0]) if answered else BINARY
        if classes != BINARY and len(classes) == 2:
            log.info("The risk is that of %r. --classes gives another order.", classes[1])
    if len(set(map(name_key, classes))) < max(len(classes), 2):
        raise InputError(
            f"{path}: one class only, or one twice: {listing(classes)}. Check {label_column!r}, "
            "or name the classes with --classes."
        )
    answers = {name: read_classes(table, name, classes) for name in answered}
    groups = {}
    if group_column in table:
        cells = level_cells(table, group_column)
        spellings = cells.groupby(cells.map(name_key)).transform("min")
        groups[str(group_column)] = table.spread(
            group_column, spellings.mask(cells.str.lower().isin(MISSING), "")
        )
    return Cohort(
        ids=ids,
        patients=read_patients(table, patient_column) if patient_column in table else ids,
        split=read_split(table),
        static=features.values,
        static_names=names,
        categories=features.categories,
        label=answers.get(label_column, np.full(len(table), np.nan, np.float32)),
        expert=answers.get(expert_column),
        groups=groups,
        class_names=classes,
        origin=Origin(
            source=str(path),
            options={"classes": list(classes)},
            flow={"rows": len(table)},
            labels_from=f"the column {label_column!r}, or pass --label-column",
        ),
    )
