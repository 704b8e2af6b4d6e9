"""Drafting a section [[measurements]]."""

from collections.abc import Callable, Sequence

import numpy as np

from clinzoo.datasets.drafting.section import Section, names
from clinzoo.datasets.drafting.stays import END_WORDS, START_WORDS, label_columns
from clinzoo.datasets.drafting.survey import Column, Sample
from clinzoo.datasets.drafting.times import TIME_WORDS, add_time_format
from clinzoo.datasets.export.levels import MAX_LEVELS
from clinzoo.datasets.meanings import Knowledge
from clinzoo.datasets.reading import units
from clinzoo.datasets.recognition import in_own_unit
from clinzoo.runtime.errors import listing

_VARIABLE_WORDS = (
    r"variable|test|item(id)?|\w*name|parameter|code|label|concept|component|analyte|measure\w*"
)
_VALUE_WORDS = r"value(num)?|val|\w*result|amount|numeric|reading"
_UNIT_WORDS = r"units?|\w*uom"
_MOST_NAMES = 100


def time_columns(sample: Sample, stay: Column | None, knowledge: Knowledge) -> list[Column]:
    """Returns the columns that may hold the time of a measurement, the likeliest first."""
    columns = sample.besides(stay)
    moments = [c for c in columns if c.kind == "moment" and not c.is_called("birth|dob")]
    moments.sort(key=lambda column: (column.is_called(r"store\w*|enter\w*"), -column.filled))
    # "Prothrombin time" is a variable.
    named = [c for c in columns if c.is_called(TIME_WORDS) and c.filled > 0.9]
    return moments + [c for c in named if c not in moments and not knowledge.find(c.name)]


def draft_measurements(
    sample: Sample, stay: Column, has_start: bool, knowledge: Knowledge
) -> Section:
    """Returns the section for a table that has times. `stay` is its column of stay ids."""
    section = Section("[[measurements]]")
    section.set("file", sample.file)
    section.set("id", stay.name)
    times = time_columns(sample, stay, knowledge)
    if all(any(c.is_called(words) for c in times) for words in (START_WORDS, END_WORDS)):
        section.is_off = True
        section.doubt(
            f"{sample.file} is not read: its rows have a start and an end. A value that is known "
            "only at its end, such as an infusion's amount, would leak the future."
        )
    section.choose("time", times, "Take the time at which a value was known." * (len(times) > 1))
    add_time_format(section, times[:1], has_start)
    columns = [c for c in sample.besides(stay, *times) if c.kind in ("number", "text")]
    if not _add_long(section, columns, knowledge):
        _add_wide(section, sample, columns, knowledge)
    return section


def _add_long(section: Section, columns: list[Column], knowledge: Knowledge) -> bool:
    """Adds the keys of a table with one row a value, and says whether it is one."""
    texts = [column for column in columns if column.kind == "text"]
    of_units = [c for c in texts if c.is_called(_UNIT_WORDS) or _share(c, units.is_known) > 0.6]
    rest = [column for column in columns if column not in of_units]
    known = {c.name: _share(c, knowledge.find) for c in texts if not knowledge.find(c.name)}
    variables = [c for c in rest if known.get(c.name, 0) > 0.3]
    variables += [c for c in rest if c.is_called(_VARIABLE_WORDS) and c not in variables]
    rest = [c for c in rest if c not in variables and not c.is_named_like_an_id]
    values = [column for column in rest if column.is_called(_VALUE_WORDS)]
    values.sort(key=lambda column: (not column.is_called(r"\w*num\w*"), column.kind != "number"))
    numbers = [column for column in rest if column.kind == "number"]
    is_sure = bool(values and variables)
    if not values and len(numbers) == 1 and not knowledge.find(numbers[0].name):
        values = numbers
    if values and not variables and len(numbers) <= 1:
        variables = [column for column in rest if column.kind == "text" and column not in values]
    if not (variables and values):
        return False
    doubt = "" if is_sure else "The table is taken to have one row a value."
    if variables[0].kind == "number":
        doubt = (
            f"{variables[0].name!r} holds codes, which will be the variables' names. Give the "
            "table a column of names, or give the codes as aliases with --knowledge."
        )
    section.choose("variable", variables, doubt)
    section.choose("value", values)
    section.choose("unit", of_units)
    if variables[0].kind == "text":
        _note_unknown(section, list(variables[0].counts.index[:_MOST_NAMES]), knowledge)
    return True


def _add_wide(
    section: Section, sample: Sample, columns: list[Column], knowledge: Knowledge
) -> None:
    labels = [c for c in label_columns(sample) if not knowledge.find(c.name)]
    # A column without a value in the first rows may have some later.
    empty = [column for column in sample.columns if column.kind == "empty"]
    chosen = [
        column
        for column in sample.columns
        if column in (*columns, *empty)
        and column not in labels
        and (knowledge.find(column.name) or not column.is_named_like_an_id)
        and (column.kind != "text" or len(column.counts) <= MAX_LEVELS)
    ]
    if labels:
        section.doubt(f"{names(labels)} looks like the outcome, and is not read as a variable.")
    if not chosen:
        section.is_off = True
        section.doubt(f"{sample.file} is not read: no column of it looks like a variable.")
    section.set("columns", [column.name for column in chosen])
    if guessed := {c.name: unit for c in chosen if (unit := _only_unit(c, knowledge))}:
        doubt = (
            "These are the only usual units that fit the values. A unit turns on a plausible range."
        )
        section.set("units", guessed, doubt)
    if unknown := [column for column in chosen if not knowledge.find(column.name)]:
        section.doubt(f"Is each of {names(unknown)} a measurement? The names are unknown.")
    if rest := [column for column in columns if column not in (*chosen, *labels)]:
        section.note(f"Not read: {names(rest)}.")


def _only_unit(column: Column, knowledge: Knowledge) -> str:
    meaning = knowledge.find(column.name)
    if meaning is None or column.kind != "number" or meaning.unit_in(column.name):
        return ""
    usual_range = np.percentile(column.numbers, (1, 99)).tolist()
    found = in_own_unit(meaning, column.name, "", usual_range, is_category=False)
    return found.unit if found else ""


def _note_unknown(section: Section, variables: Sequence[str], knowledge: Knowledge) -> None:
    if unknown := [name for name in variables if not knowledge.find(name)]:
        section.note(
            f"Read, but unknown to the table of clinical knowledge: {listing(unknown, 20)}."
        )


def _share(column: Column, is_such: Callable[[str], object]) -> float:
    """The share of the rows, among those with the commonest cells, whose cell is such."""
    counts = column.counts.iloc[:20]
    return float(counts[[bool(is_such(cell)) for cell in counts.index]].sum() / counts.sum())
