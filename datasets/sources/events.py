"""A user's own export: a table with one row a stay, and tables of measurements, long or wide."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.export import layout_file
from clinzoo.datasets.export.layout import Layout, MeasurementsLayout, StaysLayout, TimeUnit
from clinzoo.datasets.export.levels import level_names
from clinzoo.datasets.export.reader import ExportReader
from clinzoo.datasets.export.stays import Stays
from clinzoo.datasets.grid import Grid
from clinzoo.datasets.meanings import Knowledge
from clinzoo.datasets.options import IfPresent
from clinzoo.datasets.outcomes import OutcomeRule
from clinzoo.datasets.reading.answers import AnswerColumns
from clinzoo.datasets.reading.case_rows import CaseColumns
from clinzoo.datasets.reading.folders import find_file
from clinzoo.datasets.reading.numbers import TextValues
from clinzoo.datasets.reading.record import DateOrder, Decimal, Reading
from clinzoo.datasets.reading.rows import SUFFIXES
from clinzoo.datasets.stay_steps import check_no_gap
from clinzoo.datasets.variables import Variable, read_variables
from clinzoo.runtime.errors import InputError

Tables = list[Path | pd.DataFrame]


def load(
    path: Path | None = None,
    *,
    events: pd.DataFrame | None = None,
    stays: pd.DataFrame | None = None,
    hours: float | None = None,
    step_hours: float = 1,
    gap_hours: float = 0,
    horizon: float | None = None,
    rolling: bool | None = None,
    variables: str | None = None,
    knowledge: Knowledge | None = None,
    stay_column: str = IfPresent("stay_id"),
    time_column: str = IfPresent("time"),
    variable_column: str = IfPresent("variable"),
    value_column: str = IfPresent("value"),
    unit_column: str = IfPresent("unit"),
    patient_column: str = IfPresent("patient_id"),
    label_column: str = IfPresent("label"),
    start_column: str = IfPresent("start"),
    end_column: str | None = None,
    outcome_time_column: str | None = None,
    expert_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    rater_columns: Sequence[str] = (),
    adjudicated_column: str = IfPresent("adjudicated"),
    classes: Sequence[str] | None = None,
    positive: str | None = None,
    categorical: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    text_values: TextValues = "refuse",
    decimal: Decimal | None = None,
    time_unit: TimeUnit | None = None,
    date_order: DateOrder | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Cohort:
    """Reads a folder as its export.toml says, or else its events.* and stays.*, or two DataFrames.

    `reading` is the record of how the training data was read, and is not a flag.
    """
    Grid(step_hours if hours is None else hours, step_hours)  # refuses before the long read
    if rolling:
        check_no_gap(gap_hours)
    rule, record = OutcomeRule(gap_hours, horizon), Reading.of(reading)
    usual = Layout(
        StaysLayout(
            file="stays",
            id=stay_column,
            patient=patient_column,
            start=start_column,
            end=end_column,
            label=label_column,
            outcome_time=outcome_time_column,
        ),
        [
            MeasurementsLayout(
                file="events",
                id=stay_column,
                time=time_column,
                variable=variable_column,
                value=value_column,
                unit=unit_column,
            )
        ],
    )
    layout, (stay_data, *tables) = _find_export(path, stays, events, usual, record)
    formats = {"time_unit": time_unit, "date_order": date_order, "date_format": date_format}
    layout = layout.with_defaults(
        formats | {"decimal": decimal, "encoding": encoding, "sheet": sheet}
    )
    named = layout.stays
    if named.outcome_time and (positive or rater_columns) and not record.stored:
        raise InputError("The outcome's time gives the label. Leave out --positive and any raters.")
    others = [*filter(None, (named.start, named.end, named.outcome_time, split_column))]
    columns = CaseColumns(
        id=named.id,
        patient=named.patient or IfPresent(""),
        group=group_column,
        answers=AnswerColumns(
            named.label or IfPresent(""),
            expert_column,
            rater_columns,
            adjudicated_column,
            classes,
            positive or named.positive,
        ),
        categorical=[IfPresent(name) for name in categorical],
        others=[*others, *map(IfPresent, ignore_columns)],
    )
    expected = _expected_variables(variables, record)
    record.units |= {variable.name: variable.unit for variable in expected if variable.unit}
    reader = ExportReader(
        layout=layout,
        hours=hours,
        step_hours=step_hours,
        rule=rule,
        whole_stays=bool(rolling),
        expected=expected,
        expected_by="--variables" if variables else "the training data",
        roles=columns.roles,
        categorical=categorical,
        ignored=ignore_columns,
        text_values=text_values,
        knowledge=knowledge or Knowledge.load(),
        reading=record,
    )
    found = Stays.read(stay_data, layout, columns, split_column, text_values, record)
    cohort = reader.read(found, tables)
    labels_from = f"{found.table.path} as {cohort.origin.labels_from}"
    if layout.written_in:
        labels_from = f"{found.table.path}, and name `label` or `outcome_time` in export.toml"
    source = str(path or "two DataFrames")
    return replace(cohort, origin=replace(cohort.origin, source=source, labels_from=labels_from))


load_stays = partial(load, rolling=True, hours=24)


def _find_export(
    path: Path | None,
    stays: pd.DataFrame | None,
    events: pd.DataFrame | None,
    usual: Layout,
    record: Reading,
) -> tuple[Layout, Tables]:
    """The layout, and the data of its stays and then of each table of measurements."""
    if path is None and stays is not None and events is not None:
        return _checked_usual(usual), [stays, events]
    if path is None or stays is not None or events is not None:
        raise InputError(
            "events needs a path, or two DataFrames. Write it as events:PATH, or in Python give "
            "both events= and stays= and no path."
        )
    file = path if path.suffix.lower() == ".toml" else None
    folder = path.parent if file else path
    if folder.is_dir() and (file := file or layout_file.find_layout_file(folder)):
        record.layout = layout_file.read_document(file)
        layout = layout_file.parse_layout(record.layout, str(file))
    elif record.layout and not _has_usual_files(folder):
        layout = layout_file.parse_layout(record.layout, "the training data's export.toml")
    else:
        return _checked_usual(usual), _usual_files(folder)
    _refuse_column_flags(usual, layout)
    files: Tables = [layout_file.locate(folder, layout.stays, layout.place())]
    for number, table in enumerate(layout.measurements):
        files.append(layout_file.locate(folder, table, layout.place(number)))
    return layout.for_new_cases() if record.stored else layout, files


def _usual_files(folder: Path) -> Tables:
    try:
        return [find_file(folder, stem, SUFFIXES) for stem in ("stays", "events")]
    except InputError as error:
        if not folder.is_dir():
            raise
        raise InputError(
            f"{error} For other files, `clinzoo describe {folder}` drafts an export.toml."
        ) from None


def _has_usual_files(folder: Path) -> bool:
    stems = {file.name.lower().partition(".")[0] for file in folder.glob("*")}
    return stems >= {"stays", "events"}


def _checked_usual(usual: Layout) -> Layout:
    """The layout with the ids and the times required, and with one source of the label."""
    stays, events = usual.stays, usual.measurements[0]
    if stays.outcome_time and _is_given(stays.label):
        raise InputError("Give --label-column or --outcome-time-column, and not both.")
    events = replace(events, id=str(events.id), time=str(events.time))
    return Layout(replace(stays, id=str(stays.id)), [events])


def _refuse_column_flags(usual: Layout, layout: Layout) -> None:
    for table in (usual.stays, *usual.measurements):
        for key, name in table.named:
            if _is_given(name):
                flag = "stay" if key == "id" else key.replace("_", "-")
                raise InputError(
                    f"Leave out --{flag}-column: {layout.written_in} names the columns. Set "
                    f"`{key}` there."
                )


def _is_given(name: str | None) -> bool:
    return name is not None and not isinstance(name, IfPresent)


def _expected_variables(path: str | None, record: Reading) -> list[Variable]:
    """Those of a table that is given, else the recorded ones, else none: the events name them."""
    if path and not (isinstance(path, IfPresent) and record.variables):
        return read_variables(path)
    # A run's schema lists the levels of a text variable among the variables.
    levels = {level for name in record.levels for level in level_names(name, record)}
    return [Variable(**fields) for fields in record.variables if fields["name"] not in levels]
