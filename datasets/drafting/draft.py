"""Which of a folder's tables holds the stays, and which others belong to it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clinzoo.datasets.drafting.measurements import draft_measurements, time_columns
from clinzoo.datasets.drafting.section import DOUBT, Section, names
from clinzoo.datasets.drafting.stays import (
    PATIENT_WORDS,
    draft_stays,
    label_columns,
    start_columns,
)
from clinzoo.datasets.drafting.survey import Column, Sample
from clinzoo.datasets.export.layout_file import table_files
from clinzoo.datasets.meanings import Knowledge
from clinzoo.datasets.names import name_key
from clinzoo.datasets.reading.rows import SUFFIXES
from clinzoo.runtime.errors import InputError, listing
from clinzoo.runtime.progress import log

MAX_FILES = 100
_MIMIC_TABLES = {"icustays", "chartevents", "admissions", "patients"}


class Draft(NamedTuple):
    """The text of an export.toml, and the doubts that it marks."""

    text: str
    doubts: list[str]


class _Candidate(NamedTuple):
    """A table that may hold the stays, its column of ids, and by file the others' such column."""

    sample: Sample
    stay: Column
    links: dict[str, Column]


def draft_layout(folder: Path, knowledge: Knowledge) -> Draft:
    """Looks at the first rows of each table in a folder and its direct subfolders."""
    top, left_out = Section(), Section()
    top.note("A draft from the first 100,000 rows of each table. Only the columns named are read.")
    top.note(f"Correct what is marked {DOUBT[:-1]}.")
    samples = []
    for path in _files(folder):
        log.info("Looking at %s", path)
        try:
            samples.append(Sample.of(path, folder))
        except InputError as error:
            left_out.doubt(f"A table is not read. {error}")
    if {Path(sample.file).name.lower().partition(".")[0] for sample in samples} >= _MIMIC_TABLES:
        top.doubt(
            "These look like MIMIC's tables. The sources mimic3: and mimic4: read those without "
            "an export.toml, with the items' names, the laboratory results and an outcome."
        )
    best, *rivals = _candidates(folder, samples, knowledge, left_out.doubts)
    # A dictionary of items has ids to which measurements refer too, but none of the stays'.
    own = {name_key(column.name) for column in best.sample.columns}
    near = [r for r in rivals if name_key(r.stay.name) in own or r.sample.file in best.links]
    others = [rival.sample.file for rival in near if rival.sample is not best.sample]
    doubt = f"The stays could also be those of {listing(dict.fromkeys(others))}." * bool(others)
    sections = [top, draft_stays(best.sample, best.stay, doubt, knowledge)]
    has_start = bool(start_columns(best.sample))
    for sample in samples:
        if sample is best.sample:
            continue
        stay = best.links.get(sample.file)
        if stay and _has_measurements(sample, stay, knowledge):
            sections.append(draft_measurements(sample, stay, has_start, knowledge))
        else:
            left_out.doubt(_why_not_read(sample, stay, best))
    sections.append(left_out)
    text = "\n".join(filter(None, (section.text() for section in sections)))
    return Draft(text, [doubt for section in sections for doubt in section.doubts])


def _files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Give the folder that holds the export's tables.")
    files = table_files(folder)
    if not files:
        inner = sorted(child.name for child in folder.iterdir() if child.is_dir())
        cure = f"Give one of its folders, {listing(inner)}" if inner else "Check the path"
        raise InputError(f"{folder} holds no table ending in {', '.join(SUFFIXES)}. {cure}.")
    if len(files) > MAX_FILES:
        raise InputError(
            f"{folder} holds {len(files):,} tables, and the limit is {MAX_FILES}. Give a folder "
            "with one table of stays and a few of measurements."
        )
    counts = Counter(file.name for file in files)
    if twins := [file.parent for file in files if counts[file.name] > 1]:
        raise InputError(
            f"{folder} seems to hold several exports, with tables of the same name. Describe one "
            f"of {listing(dict.fromkeys(twin.name for twin in twins))}."
        )
    return files


def _candidates(
    folder: Path, samples: Sequence[Sample], knowledge: Knowledge, faults: Sequence[str]
) -> list[_Candidate]:
    """Each column without a repeat to which some measurements refer, the likeliest first."""
    by_file = {sample.file: sample for sample in samples}
    found = []
    for sample in samples:
        for stay in sample.columns:
            # A few repeated or empty ids are a fault that the reader names.
            if stay.kind == "moment" or len(stay.counts) < 0.95 * len(stay.table):
                continue
            links = {o.file: own for o in samples if o is not sample and (own := _link(o, stay))}
            if any(_has_measurements(by_file[f], own, knowledge) for f, own in links.items()):
                found.append(_Candidate(sample, stay, links))
    if not found:
        raise InputError(
            f"{folder} needs a table with one row a stay, and another with those stays' ids and "
            f"times. No such pair is among {listing(by_file)}. {' '.join(faults[:1])}".strip()
        )

    def likelihood(candidate: _Candidate) -> tuple[int, ...]:
        sample, stay, links = candidate
        is_stay = stay.is_called(r"\w*stay\w*")
        has = bool(label_columns(sample)), bool(start_columns(sample))
        return is_stay, not stay.is_called(PATIENT_WORDS), len(links), *has, len(sample.columns)

    return sorted(found, key=likelihood, reverse=True)


def _link(sample: Sample, stay: Column) -> Column | None:
    """The column that holds the stays' ids. Numbers may match by chance, so they need a name."""
    shares = {}
    for at, column in enumerate(sample.columns):
        is_namesake = name_key(column.name) == name_key(stay.name)
        if column.kind in ("empty", "moment"):
            continue
        if column.kind == "number" and not is_namesake:
            is_other = column.is_called(PATIENT_WORDS) != stay.is_called(PATIENT_WORDS)
            if is_other or not (column.is_named_like_an_id and stay.is_named_like_an_id):
                continue
        elif column.kind == "number" and not (column.is_named_like_an_id or at == 0):
            continue
        share = len(column.ids & stay.ids) / len(column.ids)
        if share > (0 if is_namesake else 0.5):
            shares[at] = is_namesake, share
    return sample.columns[max(shares, key=shares.__getitem__)] if shares else None


def _has_measurements(sample: Sample, stay: Column, knowledge: Knowledge) -> bool:
    return not stay.is_unique and bool(time_columns(sample, stay, knowledge))


def _why_not_read(sample: Sample, stay: Column | None, stays: _Candidate) -> str:
    if stay is None:
        why = f"none of its columns holds the ids in {stays.stay.name!r}"
        theirs = {name_key(c.name) for c in stays.sample.columns if c.is_named_like_an_id}
        if shared := [column for column in sample.columns if name_key(column.name) in theirs]:
            why += f", though it shares {names(shared)} with the stays"
    elif stay.is_unique:
        why = (
            f"it has one row a stay, like {stays.sample.file}. To use "
            f"{names(sample.besides(stay))}, join the two tables"
        )
    else:
        why = "none of its columns looks like a time"
    return f"{sample.file} is not read: {why}."
