"""A user's own table, with one row a case."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clinzoo.datasets.cohort import Cohort, Origin
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.names import name_key
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.progress import log
from clinzoo.datasets.reading.cases import read_groups, read_patients, read_split
from clinzoo.datasets.reading.classes import BINARY, check_classes, find_classes, read_classes
from clinzoo.datasets.reading.grades import count_votes, find_scale
from clinzoo.datasets.reading.numbers import Decimal, NumberFormat, TextValues
from clinzoo.datasets.reading.statics import read_statics
from clinzoo.datasets.reading.table import read_table
from clinzoo.datasets.votes import reference


def load(
    path: Path,
    *,
    id_column: str = IfPresent("id"),
    label_column: str = IfPresent("label"),
    expert_column: str = IfPresent("expert"),
    group_column: str = IfPresent("group"),
    patient_column: str = IfPresent("patient_id"),
    rater_columns: Sequence[str] = (),
    adjudicated_column: str = IfPresent("adjudicated"),
    classes: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    text_values: TextValues = "refuse",
    decimal: Decimal | None = None,
) -> Cohort:
    """Reads CSV, TSV, Parquet or xlsx. Every column without a role is a feature."""
    roles = (id_column, label_column, expert_column, group_column, patient_column, *ignore_columns)
    if rater_columns:
        roles += (*rater_columns, adjudicated_column)
    elif not isinstance(adjudicated_column, IfPresent):
        raise InputError("--adjudicated-column needs --rater-columns. Or use --label-column.")
    if len(set(map(name_key, rater_columns))) < len(rater_columns):
        raise InputError("--rater-columns names a column twice. Name each once.")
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
    raters = [name for name in rater_columns if name in table]
    graded = raters + [adjudicated_column] * (bool(rater_columns) and adjudicated_column in table)
    if classes is None and graded:
        classes = find_scale(table, graded + answered)
    elif classes is None:
        classes = find_classes(table, answered[0]) if answered else BINARY
        if classes != BINARY and len(classes) == 2:
            log.info("The risk is that of %r. --classes gives another order.", classes[1])
    check_classes(classes, path)
    answers = {name: read_classes(table, name, classes) for name in answered + graded}
    label, votes = np.full(len(table), np.nan, np.float32), None
    if raters:
        grades = np.concatenate([answers[name] for name in raters])
        case_of = np.tile(np.arange(len(table)), len(raters))
        votes = count_votes(case_of, grades, (len(table), len(classes)))
        label = reference(votes, answers.get(adjudicated_column))
    return Cohort(
        ids=ids,
        patients=read_patients(table, patient_column) if patient_column in table else ids,
        split=read_split(table),
        static=features.values,
        static_names=names,
        categories=features.categories,
        label=answers.get(label_column, label),
        votes=votes,
        adjudicated=answers.get(adjudicated_column),
        expert=answers.get(expert_column),
        groups=read_groups(table, group_column),
        class_names=classes,
        origin=Origin(
            source=str(path),
            options={"classes": list(classes)},
            flow={"rows": len(table)},
            labels_from=f"the column {label_column!r}, or pass --label-column",
        ),
    )
