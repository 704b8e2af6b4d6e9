"""Drafting the section [stays]."""

import re

import numpy as np

from clinzoo.datasets.drafting.section import Section, names
from clinzoo.datasets.drafting.survey import Column, Sample
from clinzoo.datasets.drafting.times import add_time_format
from clinzoo.datasets.meanings import Knowledge
from clinzoo.datasets.reading.classes import BINARY, find_classes
from clinzoo.datasets.reading.statics import MAX_LEVELS
from clinzoo.runtime.errors import listing

PATIENT_WORDS = r"mrn|pat|pid|patient(id)?|subject(id)?|person(id)?|uniquepid"
START_WORDS = r"start\w*|adm(it|ission)?\w*|in|intime|arriv\w*|beg[aiu]n\w*"
END_WORDS = r"end\w*|disch\w*|out|outtime|depart\w*|left|stop\w*"
_OUTCOME_WORDS = r"label|outcome|target|y|died|dead|deceased|death\w*|dod|expire\w*|mortality"
_ONSET_WORDS = f"onset|event|sepsis|arrest|{_OUTCOME_WORDS}"
_LATE_WORDS = f"los|length|last|final|max|total|{END_WORDS}"
_POSITIVE = r"expired|died|dead|death|deceased|positive|case"
_MOST_CLASSES = 10


def label_columns(sample: Sample) -> list[Column]:
    """Returns the columns that look like a label, the likeliest first."""
    few = [c for c in sample.columns if 1 <= len(c.counts) <= _MOST_CLASSES and c.kind != "moment"]
    named = [column for column in few if column.is_called(_OUTCOME_WORDS)]
    return named + [
        c for c in few if c.is_called("status|sepsis") and not c.is_called(_OUTCOME_WORDS)
    ]


def start_columns(sample: Sample) -> list[Column]:
    """Returns the columns that may say when a stay began: by their name, or else the earliest."""
    moments = [c for c in sample.columns if c.kind == "moment" and not c.is_called("birth|dob")]
    named = [column for column in moments if column.is_called(START_WORDS)]
    if counted := [c for c in sample.columns if c.is_called(START_WORDS) and _counts_moments(c)]:
        named += counted
    whole = [c for c in moments if c.filled == 1 and not c.is_called(END_WORDS)]
    return sorted(named, key=lambda column: -column.filled) or sorted(whole, key=_typical_moment)


def draft_stays(sample: Sample, stay: Column, doubt: str, knowledge: Knowledge) -> Section:
    """Returns the section for a table and its column of ids. `doubt` is about that choice."""
    section = Section("[stays]")
    section.set("file", sample.file, doubt)
    section.set("id", stay.name)
    people = [
        c for c in sample.besides(stay) if c.is_called(PATIENT_WORDS) and c.is_named_like_an_id
    ]
    patient = section.choose("patient", people or [stay] * stay.is_called(PATIENT_WORDS))
    if patient is None:
        doubt = "No column seems to name the patient. Without one, a patient may be in two splits."
        section.set("patient", "patient_id", doubt, is_off=True)

    starts = start_columns(sample)
    is_named = bool(starts) and starts[0].is_called(START_WORDS)
    start = section.choose("start", starts, "" if is_named else "This is only the earliest time.")
    times = [c for c in sample.besides(stay, *starts) if c.kind == "moment" or _counts_moments(c)]
    end = section.choose("end", [column for column in times if column.is_called(END_WORDS)])
    if end is None:
        doubt = (
            "No column seems to say when a stay ended, so stays shorter than the window are kept."
        )
        section.set("end", "discharged", doubt, is_off=True)
    outcome = _add_outcome(section, sample, sample.besides(stay, patient, start, end))
    timed = [start, end, outcome if outcome and outcome not in label_columns(sample) else None]
    add_time_format(section, list(filter(None, timed)), start is not None)
    _add_statics(section, sample.besides(stay, patient, start, end, outcome), knowledge)
    return section


def _add_outcome(section: Section, sample: Sample, columns: list[Column]) -> Column | None:
    labels = [column for column in label_columns(sample) if column in columns]
    onsets = [
        c for c in columns if c.kind == "moment" and c.filled < 1 and not c.is_called(END_WORDS)
    ]
    onsets += [c for c in columns if c.kind == "number" and c.is_called("onset") and c.filled < 1]
    onsets.sort(key=lambda column: not column.is_called(_ONSET_WORDS))
    if onsets and (onsets[0].is_called(_ONSET_WORDS) or not labels):
        doubt = "Is this when the outcome first happened, and empty where it never did?"
        if labels:
            doubt += f" If not, replace it with a `label`, such as {names(labels)}."
        return section.choose("outcome_time", onsets, doubt)
    if not labels:
        doubt = "No column looks like the outcome. To train, name a `label` or an `outcome_time`."
        section.set("label", "label", doubt, is_off=True)
        return None
    doubt = "Is this the outcome? It must not have happened within the window."
    if onsets:
        doubt += f" If {names(onsets)} is its time, name that as `outcome_time` instead."
    section.choose("label", labels, doubt)
    label = labels[0]
    if label.kind == "text" and (classes := find_classes(label.table, label.name)) != BINARY:
        positive = [name for name in classes if re.fullmatch(_POSITIVE, name.lower())]
        doubt = f"Which of {listing(classes, _MOST_CLASSES)} is the one whose risk is wanted?"
        section.set("positive", (positive or classes)[-1], doubt, is_off=not positive)
    return label


def _add_statics(section: Section, columns: list[Column], knowledge: Knowledge) -> None:
    """Only what is surely known at the start is read, since anything else may leak the outcome."""
    possible = [
        column
        for column in columns
        if not column.is_named_like_an_id
        and (
            column.kind == "number" or (column.kind == "text" and len(column.counts) <= MAX_LEVELS)
        )
    ]
    statics: list[Column] = []
    others: list[Column] = []
    for column in possible:
        meaning = knowledge.find(column.name)
        is_early = meaning and meaning.system == "background" and not column.is_called(_LATE_WORDS)
        (statics if is_early else others).append(column)
    doubt = f"Add any of {names(others)} that is known when the stay begins." if others else ""
    section.set("statics", [column.name for column in statics], doubt)
    if rest := [column for column in columns if column not in possible]:
        section.note(f"Not read: {names(rest)}.")


def _counts_moments(column: Column) -> bool:
    """Says whether a column's numbers are a spreadsheet's serial days or Unix seconds."""
    if column.kind != "number" or column.is_named_like_an_id:
        return False
    return not np.isnan(column.moments.seconds["ymd"]).any()


def _typical_moment(column: Column) -> float:
    return float(np.nanmedian(column.moments.seconds[column.moments.orders[0]]))
