"""A dataset in the Medical Event Data Standard: the ICU tasks, or the cases of a label file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.errors import InputError, listing
from clinzoo.datasets.grid import Grid, check_gap
from clinzoo.datasets.icu.database import Scan, query
from clinzoo.datasets.icu.items import Items
from clinzoo.datasets.icu.task import Task, assemble
from clinzoo.datasets.sources.meds_records import Meds, parquet_files

_SPLITS = {"train": "train", "tuning": "validation", "held_out": "test"}


def load(
    path: Path,
    *,
    task: str = "vasopressor",
    hours: float = 6,
    step_hours: float = 1,
    gap_hours: float = 0,
    first_stays: bool = False,
    labels: str | None = None,
    items: str | None = None,
    variables: str | None = None,
) -> Cohort:
    """Extracts a task's cohort, or with `labels` the window before each prediction time."""
    grid, table = Grid(hours, step_hours), Items.read(items, variables)
    records = Meds(path, table)
    if labels is None:
        cohort = Task(task, grid, gap_hours, first_stays).cohort(records, table)
    elif task != "vasopressor" or first_stays:
        raise InputError(
            "--labels gives the cases and their outcome. Leave out --task and --first-stays."
        )
    else:
        check_gap(gap_hours)
        cases = _labelled(Path(labels), hours + gap_hours)
        flow = {"rows of the label file": len(cases)}
        cases = records.with_people(cases[cases["patient"].isin(records.subjects)])
        cohort = assemble(
            cases, flow | {"subject is in the data": len(cases)}, records, table, grid
        )
    return _with_splits(cohort, path)


def _labelled(path: Path, hours_before: float) -> pd.DataFrame:
    columns = {"subject_id": "BIGINT", "prediction_time": "TIMESTAMP", "boolean_value": "BOOLEAN"}
    cases = query(
        """SELECT DISTINCT subject_id || '@' || replace(prediction_time::VARCHAR, ' ', 'T') AS stay,
            subject_id AS patient, boolean_value::DOUBLE AS label,
            prediction_time - to_microseconds(($before * 3.6e9)::BIGINT) AS start
        FROM {scan}""",
        Scan.of(parquet_files(path) if path.is_dir() else [path], columns, ["boolean_value"]),
        before=hours_before,
    )
    if cases["stay"].isna().any():
        raise InputError(f"{path} has rows without a subject_id or prediction_time. Remove them.")
    if (twice := cases["stay"].duplicated()).any():
        raise InputError(f"{path} has two labels for {listing(cases['stay'][twice], 3)}. Keep one.")
    return cases


def _with_splits(cohort: Cohort, folder: Path) -> Cohort:
    """Takes the splits from the metadata, or else from the names of the folders under data/."""
    if (file := folder / "metadata" / "subject_splits.parquet").exists():
        splits = query("FROM {scan}", Scan.of([file], {"subject_id": "BIGINT", "split": "VARCHAR"}))
    elif parts := [part for name in _SPLITS if (part := folder / "data" / name).is_dir()]:
        sql = "SELECT DISTINCT subject_id, $name AS split FROM {scan}"
        scans = {p.name: Scan.of(parquet_files(p), {"subject_id": "BIGINT"}) for p in parts}
        splits = pd.concat(query(sql, scan, name=name) for name, scan in scans.items())
    else:
        return cohort
    splits = splits.drop_duplicates()
    if (twice := splits["subject_id"].duplicated()).any():
        raise InputError(
            f"{folder}: subjects {listing(splits['subject_id'][twice], 3)} are in two splits. "
            "Put each in one."
        )
    of_subject = dict(zip(splits["subject_id"].astype(str), splits["split"], strict=True))
    split = np.array([_SPLITS.get(of_subject.get(name, ""), "") for name in cohort.patients], str)
    known = split != ""
    flow = {**cohort.origin.flow, "in train, tuning or held_out": int(known.sum())}
    return replace(cohort.take(known), split=split[known], origin=replace(cohort.origin, flow=flow))
