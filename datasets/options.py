"""The options of reading a source. Each is a flag, and a keyword of `load_data`."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from clinzoo.runtime.errors import InputError, flag, unknown


class IfPresent(str):
    """The name of a column that a table may lack: a default, or one from the training data."""


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How to read the data. None leaves the choice to the source."""

    hours: float | None = None
    """The length of the observed window."""
    step_hours: float | None = None
    """The length of a step; 1 by default."""
    rolling: bool | None = None
    """Keep whole stays, and predict at every step from the last --hours, 24 by default."""
    variables: str | None = None
    """Your own table of the variables to read, with their units and plausible ranges."""
    knowledge: str | None = None
    """Your own rows for the table of clinical knowledge, such as your hospital's names."""

    task: Literal["vasopressor", "mortality"] | None = None
    """mimic3, mimic4, meds: predict a later vasopressor (the default) or death in hospital."""
    gap_hours: float | None = None
    """events, mimic3, mimic4, meds, physionet2019: hours between the window and the earliest
    outcome."""
    horizon: float | None = None
    """events, mimic3, mimic4, meds, physionet2019: for how many hours after the window and the gap
    an outcome counts; without a limit by default."""
    first_stays: bool | None = None
    """mimic3, mimic4, meds: keep only each patient's first ICU stay."""
    items: str | None = None
    """mimic3, mimic4, meds: your own table of the item ids or codes of each variable."""
    stored_in_window: bool | None = None
    """mimic3, mimic4: also drop values of the window that were only stored after it."""
    labels: str | None = None
    """meds: a MEDS label file or folder, which then gives the cases and their outcome."""

    crowd: Literal["one", "majority"] | None = None
    """compas-crowd: the expert is one person (the default), or the majority of twenty."""

    mixture: Literal["3d5g", "5d4g", "10d4g"] | None = None
    """gaussians: the dimensions and the number of components; 3d5g by default."""
    blur: bool | None = None
    """cifar10, svhn: blur the images and simulate three raters, as dup and uvc do by default."""
    draw: int | None = None
    """gaussians, simulated-images, cifar10, svhn, cifar10h: seeds what is simulated or drawn."""

    image_size: int | None = None
    """images: the side of the square to which each image is brought; 128 by default."""
    image_bits: int | None = None
    """images: how many bits of a 16-bit PNG file are in use, such as 12; 16 by default."""
    image_column: str | None = None
    """images: the column of the file's name; image by default."""
    rater_column: str | None = None
    """images: the column of the rater; rater by default."""
    grade_column: str | None = None
    """images: the column of the rater's grade; grade by default."""
    expert_rater: str | None = None
    """images: the rater who is the expert of defer, and whose grades then count as no votes."""
    rater_columns: tuple[str, ...] | None = None
    """events, table: the columns of the raters' grades, which may have gaps."""
    adjudicated_column: str | None = None
    """events, table, images: the column of a final grade; adjudicated by default."""

    id_column: str | None = None
    """table: the column of the case's id; id by default, or else the rows are numbered."""
    expert_column: str | None = None
    """events, table: the column of the expert's answer, which may have gaps; in a table, expert
    by default."""
    group_column: str | None = None
    """events, table, images: the column of the group across which fairness is measured; in a
    table and for images, group by default."""
    classes: tuple[str, ...] | None = None
    """events, table, images: the classes or grades in order, the positive one last; by default
    the labels, sorted."""
    positive: str | None = None
    """events, table: the class whose risk is predicted. All others are then the negative class."""
    stay_column: str | None = None
    """events: the column of the stay's id in both tables; stay_id by default."""
    time_column: str | None = None
    """events: the column of hours or timestamps; time by default."""
    variable_column: str | None = None
    """events: the column of the variable's name; variable by default."""
    value_column: str | None = None
    """events: the column of the value; value by default."""
    unit_column: str | None = None
    """events: the column of the value's unit; unit or units by default."""
    time_unit: Literal["seconds", "minutes", "hours", "days"] | None = None
    """events: the unit of times that are plain numbers; hours by default."""
    patient_column: str | None = None
    """events, table, images: the column of the patient's id; patient_id by default."""
    label_column: str | None = None
    """events, table: the column of the label; label by default."""
    start_column: str | None = None
    """events, table: the column of the time at which the stay began; for events, start by
    default."""
    end_column: str | None = None
    """events: the column of the time at which the stay ended."""
    outcome_time_column: str | None = None
    """events: the column of the time of the outcome, empty where it never happened."""
    split_column: str | None = None
    """events, table: a column, such as the hospital, to keep for --split-by. It is no feature."""
    categorical: tuple[str, ...] | None = None
    """events, table: columns, or variables, whose numbers are categories."""
    ignore_columns: tuple[str, ...] | None = None
    """events, table: columns to leave out."""
    text_values: Literal["refuse", "drop", "bound"] | None = None
    """events, table: refuse text among the values (the default), drop it, or read <0.1 as 0.1
    and drop the rest."""
    decimal: Literal["point", "comma"] | None = None
    """events, table: the decimal mark, where the file does not settle it."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """events, table: the order of day, month and year, where the file does not settle it."""
    date_format: str | None = None
    """events, table: the format of timestamps that are not recognised, as a pattern of strptime."""
    encoding: str | None = None
    """events, table: the encoding of text files, such as cp1250; by default it is detected."""
    sheet: str | None = None
    """events, table: the sheet to read, where a workbook has several that may hold the data."""

    def __post_init__(self) -> None:
        for option in fields(self):
            kind, value = get_args(option.type)[0], getattr(self, option.name)
            if get_origin(kind) is Literal and value not in (None, *get_args(kind)):
                raise unknown(flag(option.name), str(value), get_args(kind))
            if get_origin(kind) is tuple and isinstance(value, str):
                object.__setattr__(self, option.name, (value,))
        if self.classes is not None:
            object.__setattr__(self, "classes", tuple(map(str, self.classes)))
        if self.positive is not None:
            object.__setattr__(self, "positive", str(self.positive))
        if self.draw is not None and self.draw < 0:
            raise InputError(f"--draw is {self.draw}. Give a whole number of at least 0.")

    def given(self) -> dict[str, Any]:
        """Returns the options that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}
